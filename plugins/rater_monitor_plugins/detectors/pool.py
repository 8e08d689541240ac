"""Trouble with the whole pool or with the check papers, which is no one rater's fault."""

from collections.abc import Iterator

from pydantic import PositiveFloat

from monitor.api import Alert, DetectorSettings, PoolEvidence
from rater_monitor_plugins.detectors.words import lower_or_higher


class Settings(DetectorSettings):
    share: PositiveFloat = 0.003


class KeySettings(DetectorSettings):
    share: PositiveFloat = 1e-9


def pool_drift(evidence: PoolEvidence, settings: Settings) -> Iterator[Alert]:
    if change := evidence.find_change(evidence.severity):
        message = (
            f"The whole pool has scored {change.amount} {lower_or_higher(change)} against the expert than before "
            f"{change.interval} {change.when}, over {change.responses:,} expert-scored responses."
        )
        advice = (
            "Check the newer expert scores first; if they are right, recalibrate the whole pool. "
            "This shift is not held against single raters."
        )
        yield Alert(message, advice, change)


def suspect_check_paper(evidence: PoolEvidence, settings: KeySettings) -> Iterator[Alert]:
    for key in evidence.suspect_keys:
        message = (
            f"The key of check paper {key.response_id} may be wrong. Its {key.readers} readers scored it "
            f"{abs(key.gap):.1f} points {'lower' if key.gap > 0 else 'higher'} than the key; "
            f"on other check papers the usual gap is {abs(key.usual_gap):.1f}."
        )
        advice = "Have the expert look at it again, then correct or retire the key. It is not held against raters."
        yield Alert(message, advice, level="act", subject=key.response_id)
