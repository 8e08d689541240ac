"""Which raters can be compared, and what else about a design its results should be read with."""

import numpy as np

from monitor.arrays import Ints
from monitor.reads import Reads


def linked_sets(reads: Reads) -> Ints:
    """Return each rater's set: those joined by a chain of shared responses.

    Set 0 has the most reads. A rater with no usable score is in set -1.
    """
    usable = (reads.category >= 0).any(axis=1)
    response, rater, raters = reads.response[usable], reads.rater[usable], len(reads.rater_ids)
    a_reader = np.zeros(len(reads.response_ids), np.int64)
    a_reader[response] = rater
    partner = a_reader[response]

    root = np.arange(raters)
    while (apart := root[rater] != root[partner]).any():
        ends = np.stack([root[rater[apart]], root[partner[apart]]])
        np.minimum.at(root, ends.max(axis=0), ends.min(axis=0))
        while (root[root] != root).any():
            root = root[root]

    by_size = np.argsort(-np.bincount(root[rater], minlength=raters), kind="stable")
    return np.where(np.bincount(rater, minlength=raters) > 0, np.argsort(by_size)[root], -1)


def design_warnings(reads: Reads) -> list[str]:
    return []
