import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from monitor.commands import control, operation
from monitor.context import Context
from monitor.errors import IntakeError, MonitorError, StoreBusyError
from monitor.loading.settings import check_settings
from monitor.records.vitals import Vitals
from monitor.service.commands import answering_commands
from monitor.storage.locks import run_folder, scratch_folder, try_lock
from monitor.storage.store import Store

meeting = threading.Barrier(2)


@operation
def echo(context, **arguments):
    return {"arguments": arguments, "at": datetime(2026, 3, 2, tzinfo=UTC), "in_service": bool(context.vitals)}


@operation
def fail(context, expected):
    raise (IntakeError if expected else KeyError)("row 7")


@operation
def meet(context):
    return {"place": meeting.wait(30)}


@operation
def add_one(context):
    with context.store.transaction() as cursor:
        cursor.execute("CREATE TABLE IF NOT EXISTS ones (one INT); INSERT INTO ones VALUES (1)")
        return context.store.query("SELECT count(*) AS ones FROM ones")[0]


@pytest.fixture(params=["store", "deep/" * 30 + "long name " * 12], ids=["short path", "long path"])
def loaded(request, tmp_path):
    return check_settings({"store": {"path": f"{request.param}.duckdb"}}, tmp_path)


@contextmanager
def serving(settings, plugins, afterwards=lambda: None):
    with try_lock(settings.store.path, "store"), Store(settings.store.path) as store:
        context = Context(settings, plugins, store, Vitals())
        with answering_commands(lambda: context, afterwards):
            yield


def test_an_operation_gives_the_same_result_either_way(loaded, tmp_path):
    arguments = {"text": "two\nlines, é", "path": tmp_path, "pair": (1, None), "long": "x" * 1_000_000}
    alone = control.call(*loaded, echo, **arguments)
    woken = threading.Event()
    with serving(*loaded, afterwards=woken.set):
        assert control.call(*loaded, echo, **arguments) == {**alone, "in_service": True}
        assert run_folder(loaded[0].store.path).stat().st_mode & 0o777 == 0o700
    assert woken.is_set()
    assert alone["arguments"]["text"] == arguments["text"]
    assert not alone["in_service"]


def test_errors_cross_the_socket(loaded):
    with serving(*loaded):
        with pytest.raises(IntakeError, match=r"^row 7$"):
            control.call(*loaded, fail, expected=True)
        with pytest.raises(MonitorError, match=r"could not do this.*KeyError"):
            control.call(*loaded, fail, expected=False)
        with pytest.raises(MonitorError, match="does not know"):
            control.call(*loaded, check_settings)


def test_the_service_answers_two_commands_at_once(loaded):
    with serving(*loaded), ThreadPoolExecutor(2) as pool:
        assert {reply["place"] for reply in pool.map(lambda _: control.call(*loaded, meet), range(2))} == {0, 1}


def test_with_no_service_commands_take_turns(loaded):
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda _: control.call(*loaded, add_one), range(4))
        assert sorted(reply["ones"] for reply in replies) == [1, 2, 3, 4]


def test_a_command_gives_up_on_a_holder_that_never_answers(loaded, monkeypatch):
    monkeypatch.setattr(control, "PATIENCE_SECONDS", 0.1)
    with try_lock(loaded[0].store.path, "store"), pytest.raises(StoreBusyError, match="does not answer"):
        control.call(*loaded, echo)


def test_scratch_folders_that_a_killed_command_left_are_cleared_away(tmp_path):
    store = tmp_path / "monitor.duckdb"
    with scratch_folder(store) as in_use, scratch_folder(store) as abandoned:
        os.utime(abandoned, (0, 0))
        with scratch_folder(store):
            assert in_use.exists()
            assert not abandoned.exists()
