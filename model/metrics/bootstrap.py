"""Whether one run scores higher than another by more than the choice of images explains."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 9999


class Difference(NamedTuple):
    mean: float
    low: float  # The ends of the 95% interval.
    high: float

    @property
    def significant(self) -> bool:
        return not self.low <= 0 <= self.high


def paired_difference(first: Mapping[str, float], second: Mapping[str, float]) -> Difference:
    """The second run's mean score less the first's. Both give a score for each of the same images."""
    differences = np.array([second[image] - first[image] for image in sorted(first)])
    mean = float(differences.mean())
    if np.ptp(differences) == 0:
        return Difference(mean, mean, mean)
    # Seeded, so that the same runs always get the same interval.
    low, high = stats.bootstrap(
        (differences,), np.mean, n_resamples=RESAMPLES, batch=100, method="percentile", rng=0
    ).confidence_interval
    return Difference(mean, float(low), float(high))
