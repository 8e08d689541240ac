import csv
import io

import pytest
from scipy.stats import binomtest

from monitor.alerts.lifecycle import record
from monitor.commands.alerts import dismiss
from monitor.errors import SettingsError
from monitor.records.concerns import Conclusions, Verdict
from monitor.web import content
from monitor.web.access import Access
from tests.support.pages import USERS, alert_id, client_of, words
from tests.support.results import START, concern, empty_context, fill, raise_alerts


def number_only(text):
    return text.removeprefix("R0") if text.startswith("R0") else text


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    context = empty_context(tmp_path_factory.mktemp("window"))
    for pool in ("a", "b"):
        fill(context, raters=8, pool=pool, rename=number_only, engine=True)
    raised = {name: concern(name, pool="a") for name in ("001", "002", "003", "004")}
    raise_alerts(
        context,
        *raised.values(),
        concern("005", pool="a", level="watch"),
        concern("006", "discrimination_gain", pool="a", good_news=True),
        concern("007", "drf_severity", pool="b", group="B"),
    )
    dismiss(context, alert_id(context, "004"), "director", "A bad batch")
    ends = {"002": "resolved", "003": "withdrawn", "004": "resolved"}
    verdicts = [Verdict(key=raised[name].key, outcome=outcome, message="") for name, outcome in ends.items()]
    record(context, Conclusions(verdicts=verdicts), now=START, ratings_seen=2000)
    return context


@pytest.fixture(scope="module")
def written(window):
    return client_of(window).get("/scorecard.csv").data


def test_only_act_alerts_that_stand_or_were_resolved_count(window):
    entries = content.scorecard(Access(window))
    assert {entry.rater_id: entry.outcome for entry in entries if entry.outcome != "no alert"} == {
        "001": "unresolved",
        "002": "recovered",
        "007": "unresolved",
    }
    assert [entry.responses for entry in entries] == [80] * 8


def test_a_rates_interval_counts_each_read_once(window):
    """Each rater has four check papers, with two domains each."""
    rates = [entry.expert_exact for entry in content.scorecard(Access(window))]
    whole = [rate for rate in rates if (4 * rate.mean).is_integer()]
    assert whole
    for rate in whole:
        expected = binomtest(int(4 * rate.mean), 4).proportion_ci(method="wilson")
        assert (rate.lower, rate.upper) == pytest.approx(expected, abs=1e-4)


def as_a_german_spreadsheet_saves_it(written):
    def saved(cell):
        return f"{float(cell):g}".replace(".", ",") if cell.lstrip("-").replace(".", "").isdigit() else cell

    text = io.StringIO()
    rows = csv.reader(written.decode("utf-8-sig").splitlines())
    csv.writer(text, delimiter=";").writerows([saved(cell) for cell in row] for row in rows)
    return text.getvalue().encode("cp1252")


def as_someone_tidied_it(written):
    header, _, rows = written.decode("utf-8-sig").partition("\n")
    return f"sep=,\n{header.upper()}\n{rows.replace('-', '−')}".replace(",", ", ").encode()


@pytest.mark.parametrize("save", [bytes, as_a_german_spreadsheet_saves_it, as_someone_tidied_it])
def test_the_next_window_reads_the_scorecard_back(window, written, tmp_path, save):
    (tmp_path / "spring.csv").write_bytes(save(written))
    past = empty_context(tmp_path, scorecard={"past": ["spring.csv"]}).settings.scorecard
    assert past.raters_to_read_early() == {"001", "002", "007"}
    assert past.past_of("7") == {}
    entry, loaded = content.scorecard(Access(window))[6], past.past_of("007")["spring"]
    assert (loaded.unresolved, loaded.responses) == (("drf_severity",), 80)
    assert vars(loaded.severity) == pytest.approx(vars(entry.severity), abs=1e-4)


@pytest.mark.parametrize("count", ["1500", '"1,500"', "1.500", "1\u00a0500"])
def test_a_count_may_have_its_thousands_marked(tmp_path, count):
    (tmp_path / "spring.csv").write_text(f"key,responses,unresolved,recovered,about_groups\nid:A,{count},,,\n", "utf-8")
    past = empty_context(tmp_path, scorecard={"past": "spring.csv"}).settings.scorecard
    assert past.past_of("A")["spring"].responses == 1500


def test_a_persons_page_shows_their_past_but_groups_only_to_a_director(written, tmp_path):
    (tmp_path / "spring.csv").write_bytes(written)
    context = fill(
        empty_context(tmp_path, scorecard={"past": "spring.csv"}, web={"users": USERS}), 8, rename=number_only
    )
    director, lead = (client_of(context, user) for user in ("director", "lead"))
    assert "spring Unresolved Alert about: severity towards one group" in words(director.get("/rater?id=007").text)
    assert "spring No alert 80" in words(lead.get("/rater?id=007").text)
    assert "Alert about: a drift in severity" in words(lead.get("/rater?id=001").text)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (None, "cannot be read: No such file"),
        (b"response_id,rater_id,score\n1,A,2\n", "does not have a scorecard's columns"),
        (b"PK\x03\x04\x00\xff\xfe", "does not have a scorecard's columns"),
        (b"key,responses,unresolved,recovered,about_groups\nid:A,many,,,\n", "line 2, column responses"),
    ],
)
def test_a_past_that_cannot_be_read_is_refused_with_its_cause(tmp_path, saved, cause):
    if saved:
        (tmp_path / "spring.csv").write_bytes(saved)
    with pytest.raises(SettingsError, match=cause):
        empty_context(tmp_path, scorecard={"past": ["spring.csv"]})
