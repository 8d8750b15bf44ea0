"""A generated revenue panel, and the forecasting task that any such panel gives."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

HISTORY_MONTHS = 12
HORIZON_MONTHS = 6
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
    """A long table of firms' monthly revenue, log-normal with a known mean and spread.

    Its columns are `entity`, `date`, the features `sector`, `employees`, `concentration`, `month`
    and `last_revenue`, then `mu`, `sigma` and `target`. Given the features, ln(target) is exactly
    N(mu, sigma^2). Small firms vary more. `concentration`, the share of revenue that comes from
    the largest customer, moves sigma alone. With a `closure_rate`, about that share of the firms
    closes each month, the volatile ones sooner, and their rows end.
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
    """One row for each entity and origin month. `y` is the revenue of the next six months."""

    X: pd.DataFrame
    y: np.ndarray
    entity: np.ndarray
    origin: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> "ForecastTask":
        X = self.X[rows].reset_index(drop=True)
        return ForecastTask(X, self.y[rows], self.entity[rows], self.origin[rows])

    def known(self) -> "ForecastTask":
        """The rows whose outcome is known."""
        return self[~np.isnan(self.y)]

    def split(self, test_origins: int = 5) -> tuple["ForecastTask", "ForecastTask"]:
        """Train and test rows. Every training outcome is known by the first test origin."""
        known = self.known()
        origins = np.unique(known.origin).astype("datetime64[M]")
        test_origins = min(test_origins, len(origins) - HORIZON_MONTHS)
        if test_origins < 1:
            raise ValueError(
                f"A test in time needs {HISTORY_MONTHS + 2 * HORIZON_MONTHS} months in a row, but "
                f"the panel gives {len(origins)} origin months with a known outcome."
            )
        first = origins[-test_origins]
        return known[known.origin <= first - HORIZON_MONTHS], known[known.origin >= first]


def make_forecast_task(panel: pd.DataFrame, *, keep_zeros: bool = False) -> ForecastTask:
    """Turn a long table of `entity`, `date` and `target` into a six-month forecasting task.

    An origin needs 12 known months, the last of them positive. The features are the 12 lags and
    the 3, 6 and 12-month standard deviations, each over the 12-month mean, and the 3, 6 and
    12-month means. `y` is NaN where one of the next six months is unknown or their sum is not
    positive. With `keep_zeros`, such sums are 0, and so is each month after an entity's last row.
    """
    target = panel["target"].to_numpy(dtype=float, na_value=np.nan)
    if len(target) == 0:
        raise ValueError("The panel has no rows.")
    if infinite := int(np.isinf(target).sum()):
        raise ValueError(f"The panel's target is infinite in {infinite} row(s).")
    entity_code, entities = pd.factorize(panel["entity"], sort=True)
    month = panel["date"].dt.tz_localize(None).to_numpy().astype("datetime64[M]")
    if unnamed := int(((entity_code < 0) | np.isnat(month)).sum()):
        raise ValueError(f"{unnamed} row(s) of the panel have no entity or no date.")
    column = (month - month.min()).astype(int)
    if (repeats := pd.MultiIndex.from_arrays([entity_code, column]).duplicated()).any():
        first = repeats.argmax()
        raise ValueError(
            f"{repeats.sum()} row(s) repeat an entity's month, such as "
            f"{entities[entity_code[first]]} in {month[first]}. Sum them to one row a month first."
        )
    months = column.max() + 1
    if not HISTORY_MONTHS <= months <= 1_200:
        raise ValueError(f"The panel spans {months} months; it must span 12 to 1,200.")
    # An absent row is an unknown month, so lags come from the calendar and not from row order.
    revenue = np.full((len(entities), months + HORIZON_MONTHS), np.nan)
    revenue[entity_code, column] = target
    if keep_zeros:
        last_row = pd.Series(column).groupby(entity_code).max().to_numpy()
        revenue[:, :months][np.arange(months) > last_row[:, None]] = 0
    windows = sliding_window_view(revenue, HISTORY_MONTHS + HORIZON_MONTHS, axis=1)
    past = windows[..., :HISTORY_MONTHS]
    entity_of_row, start = np.nonzero((past.mean(axis=2) > 0) & (past[..., -1] > 0))
    past = past[entity_of_row, start]
    y = windows[entity_of_row, start, HISTORY_MONTHS:].sum(axis=1)
    y[y <= 0] = 0 if keep_zeros else np.nan
    level = past.mean(axis=1)
    features = {f"lag_{k}": past[:, -k] / level for k in range(1, HISTORY_MONTHS + 1)}
    features |= {f"std_{k}": past[:, -k:].std(axis=1) / level for k in (3, 6, 12)}
    features |= {f"mean_{k}": past[:, -k:].mean(axis=1) for k in (3, 6, 12)}
    origin = (month.min() + start + HISTORY_MONTHS - 1).astype("datetime64[s]")
    return ForecastTask(pd.DataFrame(features), y, np.asarray(entities)[entity_of_row], origin)
