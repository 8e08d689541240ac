"""The pages of the second reads that were asked for, and of the rescoring queue."""

import csv
import threading

import pytest

from monitor.commands import rescoring
from monitor.web import rescoring as kept_queues
from tests.support.pages import client_of, words
from tests.support.results import ask_again, empty_context, fill
from tests.support.scores import add_reads, read


def rows_of(reply):
    return list(csv.DictReader(reply.data.decode("utf-8-sig").splitlines()))


@pytest.fixture
def context(tmp_path):
    return fill(empty_context(tmp_path, scale={"cut_score": 3}), rename=lambda text: text.replace("R0002", "José N"))


def test_without_their_settings_the_pages_say_what_to_set(tmp_path):
    client = client_of(empty_context(tmp_path))
    assert "[rereads]" in client.get("/second-reads").text
    assert "cut_score" in client.get("/rescoring").text
    assert rows_of(client.get("/second-reads.csv")) == []
    assert client.get("/rescoring.csv").status_code == 400


def test_an_empty_store_has_an_empty_queue(tmp_path):
    client = client_of(empty_context(tmp_path, scale={"cut_score": 3}))
    assert rows_of(client.get("/rescoring.csv")) == []
    assert "too few scores" in client.get("/rescoring").text


def test_second_reads_are_counted_by_reason_filtered_and_downloaded(context):
    ask_again(context, 0, "R0001", state="lapsed")
    ask_again(context, 1, "José N", about="person", name="José N", state="answered", answered_by="R0003")
    ask_again(context, 7, "José N", about="person", name="José N")
    ask_again(context, 3, "R0004", about="team", name="Team 2")
    client = client_of(context)
    page = words(client.get("/second-reads").text)
    assert "Asked for 4 Waiting 2 Answered 1 Lapsed 1" in page
    assert "To check José N 1 1 0 Drawn at random 0 0 1 To check Team 2 1 0 0" in page

    def found(query):
        return [int(row["response_id"][1:]) for row in rows_of(client.get(f"/second-reads.csv?{query}"))]

    assert found("search=jose") == [7, 1]
    assert found("search=e0000003") == found("search=R0004") == [3]
    assert found("team=Team 2&state=waiting") == [7, 3]
    assert "No request matches" in client.get("/second-reads?pool=elsewhere").text


def test_the_queue_is_the_commands_on_its_page_and_in_its_file(context):
    client, expected = client_of(context), rescoring.rescoring_queue(context, first=12, most_rows=12)
    rows = rows_of(client.get("/rescoring.csv?first=12"))
    assert [(row["response_id"], float(row["chance"]), row["scored_by"].split(", ")) for row in rows] == [
        (row["response_id"], row["chance"], row["not_by"]) for row in expected["rows"]
    ]
    page = words(client.get("/rescoring?first=12").text)
    assert expected["summary"]["message"] in page
    assert f"The first 12 of {expected['responses']} in the queue" in page
    for first in ("0", "-1", "many", "1" * 5000):
        assert "is not a number of rescores" in client.get(f"/rescoring?first={first}").text


def test_a_slow_queue_is_worked_out_once_and_keeps_no_page_waiting(context, monkeypatch):
    may_finish, calls, work_out = threading.Event(), [], rescoring.rescoring_queue

    def slowly(*arguments):
        calls.append(arguments)
        may_finish.wait(60)
        return work_out(*arguments)

    monkeypatch.setattr(rescoring, "rescoring_queue", slowly)
    client = client_of(context)
    for _ in range(2):
        reply = client.get("/rescoring")
        assert "is being worked out" in reply.text
        assert reply.headers["Refresh"]
    may_finish.set()
    assert client.get("/api/v1/rescoring").json["summary"]
    assert "Refresh" not in client.get("/rescoring").headers
    assert len(calls) == 1


def test_a_rescored_response_leaves_the_queue(context, monkeypatch):
    monkeypatch.setattr(kept_queues, "REST", 0)
    client = client_of(context)
    first = client.get("/api/v1/rescoring").json["rows"][0]["response_id"]
    add_reads(context.store, [read(first, "L", 3, domain=each, read_type="resolution") for each in ("ideas", "style")])
    assert first not in [row["response_id"] for row in client.get("/api/v1/rescoring").json["rows"]]
