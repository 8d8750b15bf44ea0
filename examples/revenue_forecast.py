"""Forecast each entity's revenue over the next periods, and the total of all, with intervals.

PANEL is a Parquet or CSV table with one row for each entity and period: a month, a week or any
other regular step. The model is first tested on the last periods, then refitted on all of them.
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from panel_file import COLUMNS, read_panel

from sngbm_plugins import SNGBMRegressor, explain, metrics, portfolio, validation
from sngbm_plugins.datasets import make_forecast_task, make_sme_revenue

TESTED_PERIODS, REFITS = 12, 3


def add_panel_arguments(parser):
    parser.add_argument("panel", nargs="?", type=Path, help="default: a generated panel")
    for name in COLUMNS:
        parser.add_argument(f"--{name}", default=name, metavar="COLUMN", help=f"default: {name}")
    parser.add_argument("--date-format", help="such as %%d/%%m/%%Y, where the dates are ambiguous")
    parser.add_argument("--horizon", type=int, default=6, help="the periods to sum; default: 6")
    closures = parser.add_mutually_exclusive_group()
    closures.add_argument("--keep-zeros", action="store_true", help="count closures: the default")
    closures.add_argument(
        "--paper",
        action="store_true",
        help="the paper's task: no closures, 12 known periods, and one test on the last five",
    )


def load_task(arguments):
    """The forecasting task, and the family that suits it."""
    whole = not arguments.paper
    if arguments.panel is None:
        print("No panel was given, so this uses a generated one: datasets.make_sme_revenue.")
        panel = make_sme_revenue(closure_rate=0.01 * whole)
    else:
        names = [getattr(arguments, name) for name in COLUMNS]
        panel = read_panel(arguments.panel, arguments.date_format, names)
    task = make_forecast_task(
        panel, keep_zeros=whole, horizon=arguments.horizon, short_histories=whole
    )
    return task, "zero_inflated_lognormal" if whole else "lognormal"


def back_test(model, known, paper):
    """Each tested row's forecast, from a model that knew only what was known at its origin."""
    origins, gap = len(np.unique(known.origin)), known.horizon - 1
    # Half of the origins are left to train on.
    tested = min(5, origins - gap - 1) if paper else min(TESTED_PERIODS, (origins - gap) // 2)
    if tested < 1:
        raise ValueError(
            f"A test in time needs {gap + 2} periods with a known outcome, but the panel gives "
            f"{origins}. Use a longer panel or a shorter --horizon."
        )
    refits = 1 if paper else min(REFITS, tested)
    cv = validation.PeriodSplit(known.origin, refits, gap, test_size=tested // refits)
    rows = validation.backtest(model, known.X, known.y, cv=cv, groups=known.entity)
    return rows.assign(period=known.origin[rows.index])


def scores(rows):
    return {
        "NLL of ln y": rows.nll.mean() - np.log(rows.y[rows.y > 0]).sum() / len(rows),
        "50% interval covers": rows.pit.between(0.25, 0.75).mean(),
        "90% interval covers": rows.pit.between(0.05, 0.95).mean(),
        "below the 1% quantile": (rows.pit < 0.01).mean(),
        "predicted / actual revenue": rows["mean"].sum() / rows.y.sum(),
        "median within 30%": metrics.accuracy(rows.y, rows["q0.5"]),
    }


def forecasts(latest, dist):
    low, high = dist.interval(0.9)
    amounts = {"mean": dist.mean(), "median": dist.median(), "q05": low, "q95": high}
    table = pd.DataFrame({"entity": latest.entity, "origin": latest.origin, **amounts})
    return table.assign(chance_of_zero=dist.cdf(0)) if "zero" in dist.params else table


def draw_page(path, model, rows, latest, total):
    import matplotlib.pyplot as plt

    from sngbm_plugins import plot

    figure, axes = plt.subplots(2, 2, figsize=(12, 8), layout="constrained")
    (watch, book), (drivers, reasons) = axes
    plot.coverage_by(rows.y, rows, rows.period.dt.date, ax=watch).set_title(
        "The back-test, by origin"
    )
    revenue = np.linspace(*total.ppf([[0.001], [0.999]])[:, 0], 200)
    book.plot(revenue, total.cdf(revenue[:, None]))
    book.axvspan(*np.ravel(total.interval(0.9)), alpha=0.15)
    book.set(title="The total, with its 90% interval", xlabel="revenue", ylabel="chance of less")
    plot.importance(model, top=8, kind="total_gain", ax=drivers).set_title(
        "What drives the forecast"
    )
    middle = latest.X.iloc[[np.argsort(model.predict(latest.X))[len(latest) * 3 // 4]]]
    parts = explain.quantile_contributions(model, middle, 0.05).iloc[0]
    largest = parts[parts.abs().nlargest(8).index[::-1]]
    reasons.barh(largest.index, largest, color=np.where(largest < 0, "C3", "C0"))
    reasons.set(title=f"Why one entity's 5% quantile is {parts.sum():,.0f}", xlabel="revenue")
    figure.savefig(path, dpi=80)
    plt.close(figure)


def run(arguments):
    task, distribution = load_task(arguments)
    known, latest = task.known(), task[task.origin == task.origin.max()]
    model = SNGBMRegressor(distribution=distribution)
    rows = back_test(model, known, arguments.paper)
    print(f"Tested on {len(rows):,} rows, each by a model that knew only their past:")
    for name, value in scores(rows).items():
        print(f"  {name:<28}{value:7.3f}")
    by_period = metrics.coverage_by(rows.y, rows, rows.period)
    print("\nBy origin, the outcomes below and above their 90% interval:")
    shown = by_period[["rows", "below", "above", "predicted_over_actual", "flag"]]
    print(shown.to_string(float_format="{:.3f}".format))

    dist = model.fit(known.X, known.y, groups=known.entity).predict_dist(latest.X)
    table = forecasts(latest, dist)
    print(f"\nThe next {task.horizon} period(s), for {len(table):,} entities:")
    print(table.head(10).to_string(index=False, float_format=lambda value: f"{value:,.2f}"))
    dependence = portfolio.fit_dependence(rows.pit, rows.period, rows["mean"], overlap=task.horizon)
    total = portfolio.total(dist, dependence)
    low, high = np.ravel(total.interval(0.9))
    print(
        f"\nTheir total: {total.mean()[0]:,.0f}, with a 90% interval of {low:,.0f} to {high:,.0f}."
    )
    if arguments.output:
        table.to_csv(arguments.output, index=False)
        print(f"All forecasts are in {arguments.output}.")
    if arguments.pictures:
        draw_page(arguments.pictures, model, rows, latest, total)
        print(f"The pictures are in {arguments.pictures}.")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add_panel_arguments(parser)
    parser.add_argument("--output", type=Path, help="write all forecasts to this CSV file")
    parser.add_argument("--pictures", type=Path, help="save a page of pictures, as PNG or PDF")
    arguments = parser.parse_args(argv)
    for path in filter(None, (arguments.output, arguments.pictures)):
        if arguments.panel and path.resolve() == arguments.panel.resolve():
            parser.error(f"{path} would overwrite the panel")
        if not path.parent.is_dir():
            parser.error(f"the folder of {path} does not exist")
    try:
        run(arguments)
    except ModuleNotFoundError as error:
        sys.exit(f'error: {error}. Install what the examples need: pip install ".[examples]"')
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
