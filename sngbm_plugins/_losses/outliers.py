"""Guards that keep a few extreme values from deciding a whole model."""

import warnings

import numpy as np

from .._arrays import Array
from .._collective import Collective

# At most this many targets are clipped, and only those this many times further out than the rest.
MAX_OUTLIERS = 5
OUTLIER_GAP = 50.0


def without_outliers(y: Array, weight: Array, workers: Collective) -> tuple[Array, int]:
    """With the few targets clipped that lie 50 times further out than all others, and their count.

    A gap is asked for, not a distance, so that a heavy tail is left as it is.
    """
    counted = weight > 0
    sample = workers.gather(y[workers.sample(counted, 20_000)])
    most = min(MAX_OUTLIERS, len(sample) // 20)
    if most == 0:
        return y, 0
    centre = np.median(sample)
    distance = np.abs(y - centre) * counted
    kept = min(most + 1, len(y))
    largest = np.sort(workers.gather(np.partition(distance, -kept)[-kept:]))[-most - 1 :]
    gaps = np.flatnonzero((largest[:-1] > 0) & (largest[1:] > OUTLIER_GAP * largest[:-1]))
    if len(gaps) == 0:
        return y, 0
    return np.clip(y, centre - largest[gaps[0]], centre + largest[gaps[0]]), most - gaps[0]


def clip_outliers(y: Array, weight: Array, workers: Collective) -> Array:
    """The same, with a warning."""
    y, count = without_outliers(y, weight, workers)
    if count:
        warnings.warn(
            f"{count} target(s) lie over {OUTLIER_GAP:g} times further from the median than any "
            "other. They were clipped to the range of the rest; check them for errors.",
            stacklevel=2,
        )
    return y


def winsorise(z: Array) -> Array:
    """Bring the two most extreme errors within reach of the third."""
    if len(z) < 20:
        return z
    bound = 2.5 * np.partition(np.abs(z), -3)[-3]
    return np.clip(z, -bound, bound)
