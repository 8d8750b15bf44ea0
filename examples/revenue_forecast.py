"""Forecast each entity's revenue over the next six months, with intervals.

PANEL is a Parquet or CSV table with one row for each entity and month, and the columns entity,
date and target. The model is first tested on the last months, then refitted on all of them.
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from sngbm_plugins import SNGBMRegressor, metrics
from sngbm_plugins.datasets import make_forecast_task, make_sme_revenue

COLUMNS = ["entity", "date", "target"]


def add_panel_arguments(parser):
    parser.add_argument("panel", nargs="?", type=Path, help="default: a generated panel")
    parser.add_argument("--date-format", default="ISO8601", help="such as %%d/%%m/%%Y")
    parser.add_argument(
        "--keep-zeros",
        action="store_true",
        help="count closures as zero revenue; leaving them out flatters the lower quantiles",
    )


def load_task(arguments):
    """The forecasting task, and the family that suits it."""
    if arguments.panel is None:
        print("No panel was given, so this uses a generated one: datasets.make_sme_revenue.")
        panel = make_sme_revenue(closure_rate=0.01 * arguments.keep_zeros)
    else:
        panel = read_panel(arguments.panel, arguments.date_format)
    task = make_forecast_task(panel, keep_zeros=arguments.keep_zeros)
    return task, "zero_inflated_lognormal" if arguments.keep_zeros else "lognormal"


def read_panel(path, date_format):
    if path.suffix.lower() in (".parquet", ".pq") or path.is_dir():
        table = pd.read_parquet(path)
    else:
        # As text, so that the entities 007 and NA stay what they are.
        options = {"dtype": str, "keep_default_na": False, "encoding": "utf-8-sig"}
        table = pd.read_csv(path, sep=None, engine="python", **options)
        table = table.apply(lambda column: column.str.strip()).replace("", None)
    table = table.rename(columns=lambda name: str(name).strip().lower())
    if any(list(table.columns).count(name) != 1 for name in COLUMNS):
        raise ValueError(f"{path} needs the columns {COLUMNS}, but has {list(table.columns)}.")
    table = table[COLUMNS].dropna(how="all")
    table["target"] = table["target"].replace(
        ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"], None
    )
    dates = table["date"].astype(str) if table["date"].dtype.kind in "iu" else table["date"]
    parsed = {
        "date": (
            pd.to_datetime(dates, format=date_format, errors="coerce"),
            "Write dates as 2024-01-31, or pass --date-format",
        ),
        "target": (
            pd.to_numeric(table["target"], errors="coerce"),
            "Write numbers as 1234.5, with no currency sign or thousands separator",
        ),
    }
    for name, (values, advice) in parsed.items():
        if (unread := table[name][values.isna() & table[name].notna()]).size:
            where = f"{unread.iloc[0]!r} in data row {unread.index[0] + 1}"
            raise ValueError(f"Cannot read {len(unread)} {name}(s), such as {where}. {advice}.")
        table[name] = values
    return table


def scores(y, dist):
    positive = y > 0
    return {
        "NLL of ln y": metrics.nll(y, dist) - np.log(y[positive]).sum() / len(y),
        "50% interval covers": metrics.coverage(y, dist, 0.5),
        "90% interval covers": metrics.coverage(y, dist, 0.9),
        "below the 1% quantile": np.mean(dist.pit(y) < 0.01),
        "predicted / actual revenue": dist.mean().sum() / y.sum(),
        "median within 30%": metrics.accuracy(y, dist),
    }


def forecast(task, distribution):
    """Forecasts from the panel's last month, by a model that has learnt from all outcomes."""
    known, latest = task.known(), task[task.origin == task.origin.max()]
    model = SNGBMRegressor(distribution=distribution).fit(known.X, known.y, groups=known.entity)
    dist = model.predict_dist(latest.X)
    low, high = dist.interval(0.9)
    amounts = {"mean": dist.mean(), "median": dist.median(), "q05": low, "q95": high}
    table = pd.DataFrame({"entity": latest.entity, "origin": latest.origin, **amounts})
    if "zero" in dist.params:
        table["chance_of_zero"] = dist.cdf(0)
    return table


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add_panel_arguments(parser)
    parser.add_argument("--output", type=Path, help="write all forecasts to this CSV file")
    arguments = parser.parse_args(argv)
    if (
        arguments.output
        and arguments.panel
        and arguments.output.resolve() == arguments.panel.resolve()
    ):
        parser.error("--output would overwrite the panel")
    try:
        task, distribution = load_task(arguments)
        train, test = task.split()
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"error: {error}")
    print(f"Training on {len(train):,} rows, testing on {len(test):,} later ones.")
    model = SNGBMRegressor(distribution=distribution).fit(train.X, train.y, groups=train.entity)
    for name, value in scores(test.y, model.predict_dist(test.X)).items():
        print(f"  {name:<28}{value:7.3f}")
    table = forecast(task, distribution)
    print(f"\nThe next six months, for {len(table):,} entities with 12 known months:")
    print(table.head(10).to_string(index=False, float_format=lambda value: f"{value:,.2f}"))
    if arguments.output:
        table.to_csv(arguments.output, index=False)
        print(f"All forecasts are in {arguments.output}.")


if __name__ == "__main__":
    main()
