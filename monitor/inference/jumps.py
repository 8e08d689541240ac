"""Long jumps along the few directions in which the chains mix slowly.

A rater with only a response or two can have a centrality near the others', or one so low that their scores no longer
depend on it. Trajectories seldom cross the valley between, but a random jump that Metropolis's rule accepts often does.
"""

import numpy as np

from monitor._util.arrays import Floats

MOST_DIRECTIONS, LAG, LEAST_LAGGED_COVARIANCE = 4, 3, 0.3
PAIRS, JUMPS = 5000, 50
"""For each direction: the pairs of draws that are compared, and the jumps that are kept."""


def slow_jumps(chains: Floats, rng: np.random.Generator) -> Floats:
    """Return a row for each jump, and one for its reverse.

    A slow direction is an eigenvector of the covariance of each draw with a later one, with a large eigenvalue. A jump
    along it is as long as the gap between two of the draws, which are more often chosen the further apart they are.
    """
    centred, size = chains - chains.mean(axis=(0, 1)), chains.shape[-1]
    before, after = centred[:, :-LAG].reshape(-1, size), centred[:, LAG:].reshape(-1, size)
    lagged = before.T @ after / len(before)
    values, vectors = np.linalg.eigh((lagged + lagged.T) / 2)
    noise, jumps = np.sqrt(2 * size / len(before)), [np.zeros((0, size))]
    for direction in vectors.T[values > LEAST_LAGGED_COVARIANCE + noise][-MOST_DIRECTIONS:]:
        gaps = np.subtract(*rng.choice(before @ direction, (2, PAIRS)))
        lengths = rng.choice(gaps, JUMPS, p=gaps**2 / (gaps @ gaps))
        jumps.append(np.outer([lengths, -lengths], direction))
    return np.concatenate(jumps)
