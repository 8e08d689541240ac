"""Pool fits and `plan` on a real Dask cluster, one of whose workers is killed in the middle of a job."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

from monitor._util.threads import in_thread
from monitor._util.workers import Workers
from monitor.commands.alerts import alerts
from monitor.commands.replay import replayed
from monitor.errors import ClusterError
from monitor.loading.settings import check_settings
from monitor.settings import Settings
from monitor.settings.detection import ClusterSettings
from monitor.simulation.planning import plan
from monitor.simulation.windows import Design, Fault
from monitor.storage import fits, results
from tests.support.monitoring import small_window
from tests.support.receivers import free_port, wait_until


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def concluded(rows, **settings):
    """Return a replay's alerts, and what rests on the pools' fits: the models, and each rater's last refit."""
    with replayed(*check_settings(settings, Path.cwd()), rows) as context:
        refits = {pool: results.rater_fits(context.store, pool) for pool in ("a", "b")}
        return alerts(context, as_raised=True)["alerts"], refits, fits.saved_pools(context.store)


def test_a_killed_worker_changes_nothing_for_people_in_two_pools(cluster):
    rows = small_window(Fault("severity_drift", 0.9, 0.3), per_rater=100).rows
    in_second_pool = np.array([int(response[-1]) < 4 for response in rows.response_id])
    rows = replace(rows, pool=np.where(in_second_pool, "b", "a").astype(object))
    pids = cluster.run(os.getpid)

    on_cluster = in_thread(lambda: concluded(rows, cluster={"address": cluster.scheduler.address}))
    busy = wait_until(lambda: [worker for worker, jobs in cluster.processing().items() if jobs])
    os.kill(pids[busy[0]], signal.SIGKILL)

    raised, refits, pools = on_cluster.result(300)
    assert (raised, refits, pools) == concluded(rows)
    assert [(each["rater_id"], set(each["pools"])) for each in raised if each["level"] == "act"] == [
        ("R0001", {"a", "b"})
    ]
    assert all("R0001" in refits[pool] and pools[pool].model for pool in ("a", "b"))
    assert pids[busy[0]] not in cluster.run(os.getpid).values()


def test_plan_gives_the_same_answer_on_a_cluster(cluster):
    there = Settings(cluster=ClusterSettings(address=cluster.scheduler.address))
    answers = [plan(Design(raters=4, per_rater=80), 1.0, 2, 0, each, lambda *_: None) for each in (there, Settings())]
    assert answers[0] == answers[1]
    assert answers[0]["false_alarms"]["sound_raters_simulated"] == 6


def test_a_cluster_that_is_not_there_is_a_clear_error(monkeypatch):
    monkeypatch.setattr("monitor._util.workers.CONNECT_SECONDS", 0.2)
    with pytest.raises(ClusterError, match="cannot be reached"):
        Workers(f"tcp://127.0.0.1:{free_port()}").submit(int).result()
