"""The examples run, and give what they promise. The Spark one is in test_spark.py."""

import re

import credit_limits
import pandas as pd
import panel_file
import pytest
import revenue_forecast
import tuning
from support import readable

from sngbm_plugins.datasets import make_sme_revenue

PANEL = make_sme_revenue(120, 28)[["entity", "date", "target"]]


def test_the_demo(tmp_path, capsys):
    revenue_forecast.main(
        [
            "--keep-zeros",
            "--output",
            str(tmp_path / "out.csv"),
            "--pictures",
            str(tmp_path / "page.png"),
        ]
    )
    printed, forecasts = capsys.readouterr().out, pd.read_csv(tmp_path / "out.csv")
    assert "generated" in printed and "By origin" in printed
    assert float(printed.split("90% interval covers")[1].split()[0]) == pytest.approx(0.9, abs=0.03)
    panel = make_sme_revenue(closure_rate=0.01)
    assert set(forecasts.entity) == set(panel.entity[panel.date == panel.date.max()])
    assert (forecasts.q05 < forecasts["median"]).all() and (forecasts["mean"] < forecasts.q95).all()
    mean, _, low, high = (
        float(n.replace(",", ""))
        for n in re.findall(r"\d[\d,]*", printed.split("Their total:")[1])[:4]
    )
    assert low < mean == pytest.approx(forecasts["mean"].sum(), abs=1) and mean < high
    assert (tmp_path / "page.png").stat().st_size > 20_000


def test_a_weekly_table_with_its_own_names_and_horizon(tmp_path, capsys):
    week = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * pd.factorize(PANEL.date)[0], "D")
    PANEL.assign(date=week).set_axis(["Shop", "Week", "Sales"], axis=1).to_parquet(
        tmp_path / "p.parquet"
    )
    names = ["--entity", "shop", "--date", "Week", "--target", "Sales"]
    revenue_forecast.main([str(tmp_path / "p.parquet"), *names, "--horizon", "2", "--paper"])
    printed = capsys.readouterr().out
    assert "The next 2 period(s), for 120 entities" in printed and "chance_of_zero" not in printed


def comma(value):
    return f"{value:,.2f}"


@pytest.mark.parametrize(
    "form",
    [
        {"encoding": "utf-8-sig"},
        {"sep": "\t", "encoding": "utf-16"},
        {"date_format": "%d/%m/%Y"},
        {"date_format": "%m/%d/%Y", "float_format": comma},
        {"date_format": "%d %b %Y", "title": "Revenue by shop\n\n"},
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "lineterminator": "\r\n"},
    ],
    ids=readable,
)
def test_a_spreadsheets_csv_reads_like_the_clean_table(tmp_path, form):
    panel = PANEL[:400].round({"target": 2})
    panel = panel.assign(
        entity=panel.entity.map("{:03}".format).replace({"001": "NA", "002": "Café"})
    )
    title, encoding = form.pop("title", ""), form.pop("encoding", "utf-8")
    (tmp_path / "p.csv").write_bytes(
        (title + panel.rename(columns=str.title).to_csv(index=False, **form)).encode(encoding)
    )
    pd.testing.assert_frame_equal(
        panel_file.read_panel(tmp_path / "p.csv"), panel, check_dtype=False
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "entity,date,target\na,01/02/2024,5\n",
            "'01/02/2024' in data row 1 is ambiguous.*--date-format",
        ),
        ('entity,date,target\na,2024-01-01,"1,234"\n', "'1,234' in data row 1 is ambiguous"),
        ("entity,date,target\na,2024-01-01,5\nb,2024-01-01,ten\n", "'ten' in data row 2"),
        ("entity,month,target\na,2024-01-01,5\n", "needs the columns"),
        ("", "error"),
    ],
)
def test_an_unreadable_panel_is_explained(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(SystemExit, match=message):
        revenue_forecast.main([str(tmp_path / "p.csv")])


def test_credit_limits_keep_their_promises(tmp_path):
    # A panel's tested months share their shocks, so one panel is one draw.
    tables = [credit_limits.main(["--paper"])]
    for seed in 1, 2:
        make_sme_revenue(random_state=seed).to_csv(tmp_path / "panel.csv", index=False)
        tables.append(credit_limits.main([str(tmp_path / "panel.csv"), "--paper"]))
    table = sum(tables) / len(tables)
    short = table["falls short"]
    assert short[["10% quantile", "5% quantile"]].tolist() == pytest.approx([0.1, 0.05], abs=0.02)
    assert short["trust the confident, halve the rest"] < 0.1 < short["the median for everyone"]
    assert table["lent / revenue"].iloc[-3:].is_monotonic_decreasing


def test_tuning():
    search, study = tuning.main()
    assert search.best_params_ == {"estimator__max_depth": 4}
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}


@pytest.mark.parametrize("name", ["Soë Fîlô-Ruçlögé", "Tama ✅"])
def test_a_padded_title_a_blank_line_and_spaces_in_numbers(name, tmp_path):
    path = tmp_path / "panel.csv"
    text = f"Report;;\n;;\nentity;date;target\n  \n{name};2024-01-31;76\N{NO-BREAK SPACE}075,5\n"
    path.write_text(text, encoding="utf-8")
    table = panel_file.read_panel(path)
    assert table.to_numpy().tolist() == [[name, pd.Timestamp("2024-01-31"), 76_075.5]]


TABLE = 'entity,date,target\n#7,2024-01-01,"1,234"\nb,2024-01-01,567.5\n'


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "Report: revenue\nExported,2024-03-01\nBy: a, b, c, d\n\n" + TABLE,
        TABLE + 'Total,,"1,801.5"\nSource: our books\n',
        TABLE + "Generated on,2024-05-01\n",
    ],
    ids=["plain", "metadata", "a total", "a dated note"],
)
def test_a_hash_mixed_numbers_and_lines_around_the_table(tmp_path, text):
    (tmp_path / "p.csv").write_text(text)
    table = panel_file.read_panel(tmp_path / "p.csv")
    assert table.drop(columns="date").to_numpy().tolist() == [["#7", 1_234], ["b", 567.5]]


@pytest.mark.parametrize(
    ("line", "message"), [("Total,all months,5", "Remove a footer"), ("b,,5", "no date")]
)
def test_a_last_line_that_could_be_data_is_not_dropped(tmp_path, line, message):
    (tmp_path / "p.csv").write_text(TABLE + line)
    with pytest.raises(SystemExit, match=message):
        revenue_forecast.main([str(tmp_path / "p.csv")])
