"""How a detector wants its alerts put on the dashboard, in reports and on feedback sheets."""

from typing import Literal

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

Phrase = str | tuple[str, str]
"""A pair is for a positive size, and then for a negative one. `{group}` and `{points}` in it are filled in."""
Measure = Literal["severity", "centrality", "discrimination"]


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Wording:
    headline: Phrase = ""
    """Such as "Has become harsher". The detector's name stands in for it."""
    feedback: Phrase = ""
    """What a feedback sheet says to the rater. Without it, the sheet refers them to their team lead."""
    unit: str = "points"
    """What follows a size's figure."""
    size_is: Literal["difference", "log_ratio", "share"] = "difference"
    """A log ratio is shown as a ratio, and a share as a number in 100."""
    measure: Measure | None = None
    """A pool's plots of this mark the raters who have the alert."""
