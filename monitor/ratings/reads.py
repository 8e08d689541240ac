"""One pool's ratings as the models see them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.ratings.scales import Scale


@dataclass(frozen=True)
class Grouping:
    """How one attribute divides the responses. The fields are as in `Reads`."""

    groups: tuple[str, ...]
    response_group: Ints


@dataclass(frozen=True)
class Reads:
    """One entry for each read: one rater's pass over one response.

    Responses, raters, domains and groups are numbered from 0, and the numbers index their labels.
    A read, a response or a rater may have no usable score.
    """

    pool: str
    response: Ints
    rater: Ints
    category: Ints
    """Reads × domains; -1 where there is no usable, independent score."""
    is_criterion: Bools
    response_group: Ints
    """One entry for each response: 0 is the reference group, and -1 is unknown."""
    response_ids: Sequence[str]
    rater_ids: Sequence[str]
    domains: tuple[str, ...]
    """A single empty name when the ratings have no domains."""
    groups: tuple[str, ...]
    """Empty when the ratings have no groups."""
    scales: tuple[Scale, ...]
    """One for each domain; they may differ in length."""
    strays: Floats = field(default_factory=lambda: np.zeros(0))
    """The scores that were set aside because they are not on the scale."""
    in_two_groups: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The responses whose reads name more than one group."""
    automated: frozenset[str] = frozenset()
    """The ids of the raters that are automated scorers."""
    attributes: Mapping[str, Grouping] = field(default_factory=dict)
    """Given by `fit`. With several attributes, each of `groups` is a combination of theirs."""

    def __len__(self) -> int:
        return len(self.rater)

    @property
    def has_groups(self) -> bool:
        """Whether any of `attributes` has two groups to compare."""
        return any(len(attribute.groups) > 1 for attribute in self.attributes.values())
