"""A generated revenue panel, and the forecasting task that any such panel gives."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from ._panel.table import Panel

__all__ = ["ForecastTask", "make_forecast_task", "make_sme_revenue"]

# In periods.
HISTORY, HORIZON = 12, 6
# Each sector's revenue per employee, seasonal swing, peak month and volatility.
SECTORS = {
    "construction": (14_000, 0.20, 7, 1.5),
    "hospitality": (5_000, 0.30, 8, 1.1),
    "retail": (11_000, 0.15, 12, 0.9),
    "services": (8_000, 0.03, 3, 0.7),
}
PERSISTENCE = 0.8


def make_sme_revenue(
    n_firms: int = 2_000,
    n_months: int = 36,
    *,
    closure_rate: float = 0.0,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Generate firms' monthly revenue, log-normal with a known mean and spread.

    Given the features, ln(target) is exactly N(mu, sigma²). Small firms vary more. `concentration`,
    the share of revenue that comes from the largest customer, moves sigma alone.

    Parameters
    ----------
    n_firms, n_months : int, default 2,000 and 36
        The panel's size.
    closure_rate : float, default 0
        About this share of the firms closes each month, the volatile ones sooner. Their rows end.
    random_state : int, default 0
        The seed.

    Returns
    -------
    pandas.DataFrame
        With the columns ``entity`` and ``date``; the features ``sector``, ``employees``,
        ``concentration``, ``month`` and ``last_revenue``; and ``mu``, ``sigma`` and ``target``.

    Examples
    --------
    >>> panel = make_sme_revenue(n_firms=10, n_months=6)
    >>> len(panel), panel.entity.nunique()
    (60, 10)
    """
    if n_firms < 1 or n_months < 1:
        raise ValueError(f"n_firms and n_months must be positive, not {n_firms} and {n_months}.")
    rng = np.random.default_rng(random_state)
    sector = rng.integers(len(SECTORS), size=n_firms)
    per_head, swing, peak, volatility = np.array(list(SECTORS.values()))[sector].T
    employees = np.ceil(rng.lognormal(2.0, 1.0, n_firms))
    concentration = rng.uniform(0, 1, n_firms)
    sigma = 0.3 * volatility * employees**-0.3 * np.exp(1.2 * (concentration - 0.5))
    dates = pd.date_range("2020-01-01", periods=n_months, freq="MS")

    def usual(month: int) -> np.ndarray:
        return np.log(per_head * employees) + swing * np.cos(2 * np.pi * (month - peak) / 12)

    last = usual(0) + sigma * rng.standard_normal(n_firms) / np.sqrt(1 - PERSISTENCE**2)
    is_open, months = np.ones(n_firms, dtype=bool), []
    for date in dates:
        mu = usual(date.month) + PERSISTENCE * (last - usual(date.month - 1))
        log_revenue = mu + sigma * rng.standard_normal(n_firms)
        rows = {
            "entity": np.arange(n_firms),
            "date": date,
            "sector": pd.Categorical.from_codes(sector, list(SECTORS)),
            "employees": employees,
            "concentration": concentration,
            "month": date.month,
            "last_revenue": np.exp(last),
            "mu": mu,
            "sigma": sigma,
            "target": np.exp(log_revenue),
        }
        months.append(pd.DataFrame(rows)[is_open])
        is_open &= rng.random(n_firms) >= closure_rate * sigma / sigma.mean()
        last = log_revenue
    return pd.concat(months).sort_values(["entity", "date"], ignore_index=True)


@dataclass(frozen=True)
class ForecastTask:
    """A table to learn from, with a row for each entity and origin: the last period known then.

    ``len(task)`` is the number of rows, and ``task[rows]`` some of them, by mask or position.

    Attributes
    ----------
    X : pandas.DataFrame
        The features.
    y : ndarray
        The revenue of the next `horizon` periods, or NaN where it is unknown.
    entity, origin : ndarray
        Each row's entity, and the date of its origin.
    horizon : int
        The number of periods that `y` sums.
    """

    X: pd.DataFrame
    y: np.ndarray
    entity: np.ndarray
    origin: np.ndarray
    horizon: int = HORIZON

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> "ForecastTask":
        X = self.X.iloc[np.asarray(rows)].reset_index(drop=True)
        return ForecastTask(X, self.y[rows], self.entity[rows], self.origin[rows], self.horizon)

    def known(self) -> "ForecastTask":
        """Keep the rows whose outcome is known.

        Returns
        -------
        ForecastTask
        """
        return self[~np.isnan(self.y)]

    def split(self, test_origins: int = 5) -> tuple["ForecastTask", "ForecastTask"]:
        """Split in time, so that every training outcome is known by the first test origin.

        Parameters
        ----------
        test_origins : int, default 5
            At most this many of the last origins are tested.

        Returns
        -------
        train, test : ForecastTask
        """
        known = self.known()
        origins = np.unique(known.origin)
        test_origins = min(test_origins, len(origins) - self.horizon)
        if test_origins < 1:
            raise ValueError(
                f"A test in time needs {self.horizon + 1} origins with a known outcome, but the "
                f"panel gives {len(origins)}."
            )
        last, first = origins[[-test_origins - self.horizon, -test_origins]]
        return known[known.origin <= last], known[known.origin >= first]


def make_forecast_task(
    panel: pd.DataFrame,
    *,
    keep_zeros: bool = False,
    horizon: int = HORIZON,
    short_histories: bool = False,
) -> ForecastTask:
    """Turn a long table of revenue into a forecasting task. The defaults give the paper's.

    The features are the last 12 periods and the standard deviations of the last 3, 6 and 12, each
    over the mean of the 12, and then the means of the last 3, 6 and 12.

    Parameters
    ----------
    panel : pandas.DataFrame
        With the columns ``entity``, ``date`` and ``target``, and one row for each entity and
        period. A period is a fixed number of days or of calendar months.
    keep_zeros : bool, default False
        Count each period after an entity's last row as 0, and a sum under 0 as 0. Otherwise only
        positive sums are known outcomes, which hides closures.
    horizon : int, default 6
        The number of periods to sum.
    short_histories : bool, default False
        Make every row of the panel an origin, with NaN for unknown lags and one more feature, the
        count of known ones. Otherwise an origin needs 12 known periods, the last of them positive.

    Returns
    -------
    ForecastTask

    Examples
    --------
    >>> train, test = make_forecast_task(make_sme_revenue(20, 36)).split()
    >>> train.X.shape[1], bool(train.origin.max() < test.origin.min())
    (18, True)
    """
    table = Panel.of(panel["entity"], panel["date"], panel["target"])
    periods, least = len(table.starts), 1 if short_histories else HISTORY
    if not (least <= periods and 1 <= horizon <= periods):
        raise ValueError(
            f"The panel spans {periods} periods and the horizon {horizon}. It must span {least} or "
            "more, and the horizon from 1 to as many."
        )
    is_origin = ~np.isnan(table.values.T)
    revenue = (table.with_closures() if keep_zeros else table.values).T
    padded = np.pad(revenue, ((0, 0), (HISTORY - 1, horizon)), constant_values=np.nan)
    windows = sliding_window_view(padded, HISTORY + horizon, axis=1)
    if not short_histories:
        is_origin = (windows[..., :HISTORY].mean(axis=2) > 0) & (revenue > 0)
    entity_of_row, origin = np.nonzero(is_origin)
    windows = windows[entity_of_row, origin]
    y = windows[:, HISTORY:].sum(axis=1)
    y[y <= 0] = 0 if keep_zeros else np.nan
    X = _features(windows[:, :HISTORY], short_histories)
    entities = np.asarray(table.entities)[entity_of_row]
    return ForecastTask(X, y, entities, table.starts[origin], horizon)


def _features(past: np.ndarray, with_count: bool) -> pd.DataFrame:
    level = np.nanmean(past, axis=1)
    level[level <= 0] = np.nan
    features = {f"lag_{k}": past[:, -k] / level for k in range(1, HISTORY + 1)}
    features |= {f"std_{k}": np.nanstd(past[:, -k:], axis=1) / level for k in (3, 6, 12)}
    features |= {f"mean_{k}": np.nanmean(past[:, -k:], axis=1) for k in (3, 6, 12)}
    return pd.DataFrame(
        features | ({"known_lags": np.isfinite(past).sum(axis=1)} if with_count else {})
    )
