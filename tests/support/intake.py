"""A store with a platform's database and a drop folder beside it, all in this process."""

import csv
import io
from datetime import UTC, datetime

import duckdb
import numpy as np

from monitor.context import Context
from monitor.delivery.alarms import active_alarms
from monitor.intake import read_ratings
from monitor.intake.checking import check
from monitor.intake.polling import Poller
from monitor.intake.taking import take
from monitor.loading.settings import check_settings
from monitor.storage import ratings
from monitor.storage.store import Store

NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)
HEADER = "response_id,rater_id,score"


def as_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def read(folder, content, **sections):
    """Return the reading of a file that has this text, or these bytes."""
    (path := folder / "ratings.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_ratings(path, check_settings(sections, folder)[0])


def columns(rows, *names):
    """Return a tuple for each row, with None for a missing score or time."""
    values = [rows.groups["group"] if name == "group" else getattr(rows, name) for name in names]
    values = [np.where(np.isnan(each), None, each) if each.dtype == float else each for each in values]
    return list(zip(*(each.tolist() for each in values), strict=True))


class IntakeSite:
    def __init__(self, folder, **sections):
        self.folder, self.platform, self.store = folder, folder / "platform.duckdb", Store(None)
        self._change = 0
        self.restart(**sections)

    def restart(self, **sections):
        self.sections = getattr(self, "sections", {}) | sections
        self.context = Context(*check_settings(self.sections, self.folder), self.store)
        self.poller = Poller(self.context)

    def write(self, sql, path=None):
        with duckdb.connect(path or self.platform) as db:
            db.execute(sql)

    def poll(self, now=NOW):
        return self.poller.poll(now)

    def ingest(self, data, name="file.csv", holds="ratings", overwrite=False):
        if isinstance(data, str):
            (self.folder / name).write_text(data)
            data = self.folder / name
        with check(name, data, self.context.settings, holds, store=self.store) as checked:
            return take(self.store, checked, NOW, overwrite)

    def table(self, names="response_id, rater_id, score"):
        return self.store.cursor().execute(f"SELECT {names} FROM ratings ORDER BY ALL").fetchall()

    def news(self, *names):
        """Return what the cycle would be handed now."""
        rows, self._change = ratings.changes(self.store, self._change)
        return columns(rows, *(names or ("response_id", "rater_id", "score")))

    @property
    def alarms(self):
        return {alarm.key: alarm.message for alarm in active_alarms(self.store)}
