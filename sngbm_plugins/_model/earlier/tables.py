"""Format 2's tables, which give each row its quantiles of z and its chances of the point masses.

Each function reads the part of the saved description that it is named after.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr

from ..._arrays import Array, Raw, times
from ..._calibration.transformation import hats, read_at
from ..._distributions.warped_normal import WarpedNormal

Saved = dict[str, Any]

STEP, MIDDLE = 0.3, 12
SCORES = STEP * np.arange(-12, 13)


def z_quantiles(saved: Saved, params: Raw, offset: Array) -> Array:
    """At `SCORES`, before the limits."""
    shape, mu, sigma = WarpedNormal(**saved["shape"]), params["mu"], np.exp(params["psi"])
    if (by_error := saved["by_error"]) is None:
        return 0 * mu[:, None] + shape.warp(SCORES)
    place = _ranking(by_error["psi"], params["psi"]), _ranking(by_error["mu"], mu)
    z = shape.warp(_table(by_error["table"], *place))
    if saved["by_rank"] is None:
        return z
    z = np.clip(z, *(((saved["limits"][end] - mu) / sigma)[:, None] for end in ("low", "high")))
    by_rank = _by_rank(saved["by_rank"], params, mu - offset) + (offset - mu)[:, None]
    shares = np.interp(SCORES, [-1, 1], saved["rank_shares"])
    z = np.sort(z + shares * (by_rank / sigma[:, None] - z))
    if (correction := saved["blend_correction"]) is None:
        return z
    weights = np.exp(-(SCORES**2) / 2)
    gap = (z * weights / weights.sum()).sum(axis=-1)
    place = _ranking(correction["mean"], mu + sigma * gap), _ranking(correction["gap"], gap)
    return read_at(z, (_table(correction["table"], *place) - SCORES[0]) / STEP)


def chances(masses: Saved, params: Raw) -> Array:
    """A column for each point mass, and a last one for all other outcomes."""
    mu, sigma = params["mu"][:, None], np.exp(params["psi"])[:, None]
    terms = [0 * mu + 10]
    for name, ranking in masses["rankings"].items():
        scores = _ranking(ranking, params[name])
        terms += [scores[:, None], 0.5 * hats(scores, np.linspace(-2.2, 2.2, 5))]
    below, up_to = (ndtr((edge - mu) / sigma) for edge in masses["cells"].T)
    cells = up_to - below
    hints = np.log(np.concatenate([cells, 1 - cells.sum(axis=-1)[:, None]], axis=-1) + 1e-4)
    odds = times(np.concatenate(terms, axis=-1), masses["weights"].T)
    odds = np.exp(odds + masses["hint_weight"] * hints)
    return odds / odds.sum(axis=-1)[:, None]


def _ranking(ranking: Saved, values: Array) -> Array:
    return np.interp(values, ranking["values"], ranking["scores"])


def _table(table: Saved, first: Array, second: Array) -> Array:
    rows, columns = np.divmod(np.arange(len(table["quantiles"])), len(table["second_grid"]))
    cells = (
        hats(first, table["first_grid"])[:, rows] * hats(second, table["second_grid"])[:, columns]
    )
    return times(cells, table["quantiles"])


def _by_rank(saved: Saved, params: Raw, mu: Array) -> Array:
    line = saved["regression"]
    scores = _ranking(line["mu"], mu), _ranking(line["psi"], params["psi"])
    terms = np.stack([0 * mu + 1, *scores, params["rank"]], axis=-1)
    centre = (terms * line["centre_weights"]).sum(axis=-1)
    score = _ranking(line["centre"], centre)
    terms = np.concatenate([terms, hats(score, np.linspace(-2.5, 2.5, 7))], axis=-1)
    width = np.maximum((terms * line["width_weights"]).sum(axis=-1), line["least_width"])
    errors = _table(saved["table"], score, _ranking(saved["width"], width))
    return np.interp(centre[:, None] + width[:, None] * errors, saved["scores"], saved["values"])
