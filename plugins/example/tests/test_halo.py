from rater_monitor_halo import HaloSettings, halo

from monitor.testing import Design, Fault, simulate, try_detector


def window(*faults):
    return simulate(Design(raters=8, per_rater=100, faults=faults), seed=1)


def test_halo_is_caught_early_and_sound_raters_are_left_alone():
    result = try_detector(halo, window(Fault("halo", 0.9, onset=0)), settings=HaloSettings())
    assert result.false_alarms == 0
    assert result.caught == 1
    assert result.median_delay < 90
    assert "R0001 gives nearly the same score in every domain" in result.alerts[-1]["message"]


def test_a_harsh_rater_is_not_accused_of_halo():
    result = try_detector(halo, window(Fault("severity_drift", 0.8, onset=0)), settings=HaloSettings())
    assert result.alerts == ()
