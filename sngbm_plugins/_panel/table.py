"""A long table, laid out by period and entity."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from .._arrays import Array

MOST_PERIODS, DAYS_A_MONTH = 5_000, 30.44
# The periods in a season, by the length of a period.
SEASONS = {"1M": 12, "2M": 6, "3M": 4, "4M": 3, "6M": 2}
SEASONS |= {"1D": 7, "7D": 52, "14D": 26, "28D": 13, "91D": 4}


@dataclass(frozen=True)
class Panel:
    # By period and entity. An absent row is NaN, so lags follow the calendar and not the rows.
    values: Array
    # Each cell's position in the long table, or -1.
    rows: Array
    entities: pd.Index
    # Each period's first day, and its length in days or months, such as "7D" or "1M".
    starts: Array
    step: str

    @classmethod
    def of(cls, entity: pd.Series, date: pd.Series, target: pd.Series, step: str = "") -> Self:
        """Unless it is given, the step is the usual gap between an entity's dates."""
        amounts = target.to_numpy(dtype=float, na_value=np.nan)
        if len(amounts) == 0:
            raise ValueError("The panel has no rows.")
        if infinite := int(np.isinf(amounts).sum()):
            raise ValueError(f"The panel's target is infinite in {infinite} row(s).")
        column, entities = pd.factorize(entity, sort=True)
        day = _days(date)
        if unnamed := int(((column < 0) | np.isnat(day)).sum()):
            raise ValueError(f"{unnamed} row(s) of the panel have no entity or no date.")
        step = _usual_step(day, column) or step or "1M"
        time, length = day.astype(f"datetime64[{step[-1]}]"), int(step[:-1])
        period = (time - time.min()).astype(int) // length
        if (periods := period.max() + 1) > MOST_PERIODS:
            raise ValueError(f"The panel spans {periods} periods, more than {MOST_PERIODS:,}.")
        if (repeats := pd.Index(column * periods + period).duplicated()).any():
            first = repeats.argmax()
            raise ValueError(
                f"{repeats.sum()} row(s) repeat an entity's period, such as "
                f"{entities[column[first]]} on {day[first]}. Sum them to one row a period first."
            )
        rows = np.full((periods, len(entities)), -1)
        rows[period, column] = np.arange(len(amounts))
        starts = (time.min() + length * np.arange(periods)).astype("datetime64[s]")
        return cls(np.where(rows >= 0, amounts[rows], np.nan), rows, entities, starts, step)

    def with_closures(self) -> Array:
        """The values, with 0 in each period after an entity's last row."""
        goes_on = np.logical_or.accumulate(self.rows[::-1] >= 0)[::-1]
        return np.where(goes_on, self.values, 0.0)

    def outcomes(self, horizon: int, periods: int | None = None) -> Array:
        """The sum of each cell's next periods, or NaN where the first `periods` do not show it."""
        early = slice(periods)
        known = type(self)(self.values[early], self.rows[early], self.entities, self.starts, "")
        values, sums = known.with_closures(), np.full(self.values.shape, np.nan)
        for origin in range(len(values) - horizon):
            sums[origin] = values[origin + 1 : origin + 1 + horizon].sum(axis=0)
        return sums


def _days(date: pd.Series) -> Array:
    if pd.api.types.is_numeric_dtype(date):
        raise TypeError(f"The column {date.name!r} holds numbers. Turn them into dates first.")
    if isinstance(date.dtype, pd.PeriodDtype):
        date = date.dt.to_timestamp()
    # Text in any other form could be read in two ways.
    dates = pd.DatetimeIndex(pd.to_datetime(date, format="ISO8601"))
    return dates.tz_localize(None).to_numpy().astype("datetime64[D]")


def _usual_step(day: Array, entity: Array) -> str:
    order = np.lexsort((day, entity))
    gaps = np.diff(day[order]).astype(int)[np.diff(entity[order]) == 0]
    if not (gaps > 0).any():
        return ""
    days = int(np.quantile(gaps[gaps > 0], 0.5, method="lower"))
    months = round(days / DAYS_A_MONTH)
    is_calendar = days > 28 and days % 7 != 0 and abs(days - months * DAYS_A_MONTH) < 3
    # A quarter of 91 days is 13 weeks too, but its neighbours are not.
    is_calendar |= days == 91 and bool((gaps % 7).any())
    return f"{months}M" if is_calendar else f"{days}D"
