"""Files go into the store once, and corrections keep their history."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.commands.intake import retry_rejected
from monitor.errors import IntakeError
from monitor.intake import taking
from monitor.ratings.ledger import gather_reads
from monitor.settings import Settings
from monitor.storage import ratings, rejected
from monitor.storage.store import Store
from tests.support.intake import HEADER, IntakeSite, as_csv, columns, read

FIRST = f"{HEADER},group\n1,a,3,F\n1,b,2,F\n1,a,3,F\n"


@pytest.fixture
def site(tmp_path):
    site = IntakeSite(tmp_path)
    assert site.ingest(FIRST).effect == (2, 0, 0)
    assert site.news() == [("1", "a", 3), ("1", "b", 2)]
    return site


def test_a_row_seen_twice_counts_once(site):
    assert site.ingest(FIRST).effect == (0, 0, 0)
    assert (site.news(), ratings.count(site.store)) == ([], 2)


def test_a_correction_keeps_its_place_its_group_and_its_history(site):
    assert site.ingest(f"{HEADER}\n2,a,1\n1,b,4\n", "fix.csv").effect == (1, 1, 0)
    assert site.news("response_id", "score", "group", "arrival") == [("1", 4, "F", 1), ("2", 1, "", 3)]
    history = [(row["score"], row["state"], row["taken_from"]) for row in ratings.history(site.store, "1")]
    assert history[-2:] == [(2, "replaced", "file.csv"), (4, "current", "fix.csv")]


def test_an_old_file_does_not_undo_a_correction_unless_told_to(site):
    site.ingest(f"{HEADER}\n1,b,4\n")
    assert "1 score had already been corrected" in site.ingest(FIRST).warnings[0]
    assert site.table() == [("1", "a", 3), ("1", "b", 4)]
    assert site.ingest(FIRST, overwrite=True).effect == (0, 1, 0)
    assert site.table() == [("1", "a", 3), ("1", "b", 2)]


def test_the_later_time_wins_whichever_arrives_first(site):
    site.ingest(f"{HEADER},rated_at\n1,b,5,2026-03-03\n")
    site.ingest(f"{HEADER},rated_at\n1,b,4,2026-03-02\n")
    assert site.news() == [("1", "b", 5)]


def test_a_read_id_makes_a_second_read_and_a_void_takes_one_away(site):
    assert site.ingest(f"{HEADER},read_id,is_void\n1,a,4,again,\n1,b,,,yes\n").effect == (1, 0, 1)
    assert site.news() == [("1", "b", None), ("1", "a", 4)]
    assert site.table() == [("1", "a", 3), ("1", "a", 4)]


def test_groups_may_come_before_or_after_their_ratings(site):
    site.ingest(f"{HEADER}\n2,a,1\n")
    site.news()
    site.ingest("response_id,group\n1,M\n2,M\n3,F\n", holds="groups")
    site.ingest(f"{HEADER}\n3,a,1\n")
    assert site.news("response_id", "group") == [("2", "M"), ("3", "F")]


def test_a_file_is_taken_whole_or_not_at_all(site, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(taking, "_keep_rejected", die)
        site.ingest(f"{HEADER}\n1,b,4\n2,a,1\n")
    assert site.news() == []
    assert site.ingest(f"{HEADER}\n1,b,4\n2,a,1\n").effect == (1, 1, 0)


def test_rejected_rows_are_kept_once_and_go_when_their_file_is_corrected(site):
    for _ in range(2):
        site.ingest(f"{HEADER}\n2,a,x\n3,,2\n4,a,y\n")
    assert [(row["file"], row["row"]) for row in rejected.rows(site.store)] == [("file.csv", n) for n in (2, 3, 4)]
    site.ingest(f"{HEADER}\n2,a,1\n3,b,2\n4,a,y\n")
    assert [row["score"] for row in rejected.rows(site.store)] == ["y"]


def test_rejected_rows_pass_once_the_settings_allow_them_but_broken_ones_never(site):
    site.ingest(f"{HEADER}\n2,a,OT\n3,a,3,5\n")
    result = retry_rejected(site.context, {"scale": {"condition_codes": ["OT"]}})
    assert (result["added"], result["rejected"]) == (1, 1)
    assert [(row["file"], row["row"]) for row in rejected.rows(site.store)] == [("file.csv", 3)]


def test_expert_scores_need_the_ratings_domains(tmp_path):
    site = IntakeSite(tmp_path)
    site.ingest(f"{HEADER},domain\n1,a,3,ideas\n")
    with pytest.raises(IntakeError, match="need one too"):
        site.ingest("response_id,score\n1,4\n", holds="expert")


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from("12"), st.sampled_from("ab"), st.integers(1, 3)), min_size=2, max_size=12))
def test_the_store_agrees_with_a_ledger_of_the_same_rows(tmp_path_factory, lines):
    rows = read(tmp_path_factory.mktemp("rows"), f"{HEADER}\n{as_csv(lines)}").rows
    with Store(None) as store:
        ratings.add_rows(store, rows[: len(rows) // 2])
        ratings.add_rows(store, rows[len(rows) // 2 :])
        stored, _ = ratings.changes(store, 0)
    assert columns(stored, "response_id", "rater_id", "score") == [
        (*key, score) for key, score in {line[:2]: line[2] for line in lines}.items()
    ]
    assert gather_reads(stored, Settings())[0].category.tolist() == gather_reads(rows, Settings())[0].category.tolist()
