import numpy as np

from monitor.ratings.ledger import PairNumbering
from monitor.ratings.rows import Rows
from monitor.ratings.timeline import ordering_times
from monitor.storage import ratings
from monitor.storage.store import Store
from tests.support.monitoring import Monitor, small_window


def test_a_store_read_in_parts_is_judged_as_one_read_whole(tmp_path, monkeypatch):
    rows, summaries = small_window(per_rater=60).rows, []
    for size in (len(rows), 333):
        monkeypatch.setattr(ratings, "ROWS_A_PART", size)
        (folder := tmp_path / str(size)).mkdir()
        with Monitor(folder) as monitor:
            monitor.feed(rows, batch=len(rows))
            summaries.append(monitor.status()["raters"])
    assert summaries[0] == summaries[1]
    assert all(each["responses"] for each in summaries[0])


def test_pairs_are_numbered_in_order_of_first_sight():
    numbering, seen = PairNumbering(), {}
    for left, right in np.random.default_rng(0).integers(9, size=(6, 2, 20)):
        expected = [seen.setdefault(pair, len(seen)) for pair in zip(left, right, strict=True)]
        assert numbering.add(left, right).tolist() == expected


def test_an_undated_score_follows_what_arrived_before_it_in_any_pool():
    times = np.array(["2026-03-02T09", "NaT", "2026-03-02T10", "NaT"], "datetime64[us]")
    with Store(None) as store:
        ratings.add_rows(store, Rows.of(response_id=list("abcd"), pool=list("BABA"), rater_id="r", rated_at=times))
        [rows] = ratings.changes_in_parts(store, 0, 1)
    placed = dict(zip(rows.response_id, ordering_times(rows), strict=True))
    assert placed["a"] == placed["b"] < placed["c"] == placed["d"]
