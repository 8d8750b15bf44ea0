"""The standard error of a mean whose rows come in clusters."""

from collections.abc import Sequence

import numpy as np

from .._arrays import Array
from .dependence import joined


def clustered_error(
    terms: Array, weight: Array, clusterings: Sequence[Array]
) -> tuple[float, float]:
    """For the weighted mean of `terms`, with its degrees of freedom.

    Two ways of clustering combine as in Cameron, Gelbach and Miller (2011).
    """
    share = weight / weight.sum()
    deviation = share * (terms - share @ terms)

    def of(codes: Array) -> tuple[float, float]:
        sizes = np.bincount(codes, share)
        if np.count_nonzero(sizes) < 2:
            raise ValueError("One group or period cannot show what is chance. Test on more.")
        # A large cluster pulls the mean towards itself (Bell and McCaffrey, 2002).
        variance = np.sum(np.bincount(codes, deviation) ** 2 / (1 - sizes))
        return float(variance), float(1 / (sizes @ sizes) - 1)

    variances, free = zip(*map(of, clusterings), strict=True)
    both = sum(variances) - (len(variances) - 1) * of(joined(*clusterings))[0]
    return float(np.sqrt(max(both, *variances))), max(min(free), 1.0)
