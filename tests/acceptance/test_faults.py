import sys

import pytest

from benchmarks.faults import run_ordeal


@pytest.mark.skipif(sys.platform != "linux", reason="the full disk is made with prlimit")
def test_nothing_is_lost_to_kills_outages_a_full_disk_or_a_replaced_source(tmp_path):
    outcome = run_ordeal(tmp_path, kills=3, raters=9, seed=0, plugins=False)
    assert outcome.alerts >= 2
    assert outcome.is_sound, outcome
