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
from sngbm_plugins.forecast import PanelForecaster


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


def load_panel(arguments):
    if arguments.panel is None:
        print("No panel was given, so this uses a generated one: datasets.make_sme_revenue.")
        return make_sme_revenue(closure_rate=0 if arguments.paper else 0.01)
    names = [getattr(arguments, name) for name in COLUMNS]
    return read_panel(arguments.panel, arguments.date_format, names)


def by_forecaster(panel, horizon):
    """The back-test, the forecasts, and a model with the data that it explains."""
    forecaster = PanelForecaster(horizon=horizon)
    rows = forecaster.backtest(panel)
    return rows, forecaster.fit(panel).predict_dist(panel), forecaster, panel


def as_in_the_paper(panel, horizon):
    """The same from a log-normal model of the outcome itself, which is tested once."""
    task = make_forecast_task(panel, horizon=horizon)
    known, latest = task.known(), task[task.origin == task.origin.max()]
    model, tested = SNGBMRegressor(distribution="lognormal"), np.unique(task.split()[1].origin)
    cv = validation.PeriodSplit(known.origin, 1, horizon - 1, test_size=len(tested))
    rows = validation.backtest(model, known.X, known.y, cv=cv, groups=known.entity)
    dist = model.fit(known.X, known.y, groups=known.entity).predict_dist(latest.X)
    dist.labels = latest.entity
    return rows.assign(origin=known.origin[rows.index], horizon=horizon), dist, model, latest.X


def scores(rows):
    return {
        "NLL of ln y": rows.nll.mean() - np.log(rows.y[rows.y > 0]).sum() / len(rows),
        "50% interval covers": rows.pit.between(0.25, 0.75).mean(),
        "90% interval covers": rows.pit.between(0.05, 0.95).mean(),
        "below the 1% quantile": (rows.pit < 0.01).mean(),
        "predicted / actual revenue": rows["mean"].sum() / rows.y.sum(),
        "median within 30%": metrics.accuracy(rows.y, rows["q0.5"]),
    }


def forecasts(dist, origin):
    low, high = dist.interval(0.9)
    amounts = {"mean": dist.mean(), "median": dist.median(), "q05": low, "q95": high}
    table = pd.DataFrame({"entity": dist.labels, "origin": origin, **amounts})
    return table.assign(chance_of_zero=dist.mass(0)) if dist.mass(0).any() else table


def draw_page(path, model, rows, explained, total):
    import matplotlib.pyplot as plt

    from sngbm_plugins import plot

    figure, axes = plt.subplots(2, 2, figsize=(12, 8), layout="constrained")
    (watch, book), (drivers, reasons) = axes
    plot.coverage_by(rows.y, rows, rows.origin.dt.date, ax=watch).set_title(
        "The back-test, by origin"
    )
    revenue = np.linspace(*total.ppf([[0.001], [0.999]])[:, 0], 200)
    book.plot(revenue, total.cdf(revenue[:, None]))
    book.axvspan(*np.ravel(total.interval(0.9)), alpha=0.15)
    book.set(title="The total, with its 90% interval", xlabel="revenue", ylabel="chance of less")
    plot.importance(model, top=8, kind="total_gain", ax=drivers).set_title(
        "What drives the forecast"
    )
    parts = explain.quantile_contributions(model, explained, 0.05)
    parts = parts.iloc[np.argsort(parts.sum(axis=1).to_numpy())[len(parts) * 3 // 4]]
    largest = parts[parts.abs().nlargest(8).index[::-1]]
    reasons.barh(largest.index, largest, color=np.where(largest < 0, "C3", "C0"))
    reasons.set(title=f"Why one entity's 5% quantile is {parts.sum():,.0f}", xlabel="revenue")
    figure.savefig(path, dpi=80)
    plt.close(figure)


def run(arguments):
    panel, method = load_panel(arguments), as_in_the_paper if arguments.paper else by_forecaster
    rows, dist, model, explained = method(panel, arguments.horizon)
    print(f"Tested on {len(rows):,} rows, each by a model that knew only their past:")
    for name, value in scores(rows).items():
        print(f"  {name:<28}{value:7.3f}")
    by_period = metrics.coverage_by(rows.y, rows, rows.origin)
    print("\nBy origin, the outcomes below and above their 90% interval:")
    shown = by_period[["rows", "below", "above", "predicted_over_actual", "flag"]]
    print(shown.to_string(float_format="{:.3f}".format))

    table = forecasts(dist, panel.date.max())
    print(f"\nThe next {arguments.horizon} period(s), for {len(table):,} entities:")
    print(table.head(10).to_string(index=False, float_format=lambda value: f"{value:,.2f}"))
    total = portfolio.total(dist, portfolio.fit_dependence(rows))
    low, high = np.ravel(total.interval(0.9))
    print(
        f"\nTheir total: {total.mean()[0]:,.0f}, with a 90% interval of {low:,.0f} to {high:,.0f}."
    )
    if arguments.output:
        table.to_csv(arguments.output, index=False)
        print(f"All forecasts are in {arguments.output}.")
    if arguments.pictures:
        draw_page(arguments.pictures, model, rows, explained, total)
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
