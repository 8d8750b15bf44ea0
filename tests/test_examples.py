"""The examples run, and give what they promise. The Spark one is in test_spark.py."""

import subprocess
import sys
from pathlib import Path

import credit_limits
import export_for_serving
import numpy as np
import pandas as pd
import pytest
import revenue_forecast
import tuning

from sngbm_plugins.datasets import make_sme_revenue

EXAMPLES = Path(revenue_forecast.__file__).parent
PANEL = make_sme_revenue(120, 28)[["entity", "date", "target"]]


def test_the_demo(tmp_path, capsys):
    revenue_forecast.main(["--output", str(tmp_path / "out.csv")])
    printed, forecasts = capsys.readouterr().out, pd.read_csv(tmp_path / "out.csv")
    assert "generated" in printed
    assert float(printed.split("90% interval covers")[1].split()[0]) == pytest.approx(0.9, abs=0.03)
    assert len(forecasts) == 2_000
    assert (forecasts.q05 < forecasts["median"]).all() and (forecasts["mean"] < forecasts.q95).all()


def test_closures_can_be_kept(tmp_path, capsys):
    make_sme_revenue(200, 28, closure_rate=0.02).to_parquet(tmp_path / "panel.parquet")
    revenue_forecast.main([str(tmp_path / "panel.parquet"), "--keep-zeros"])
    assert "chance_of_zero" in capsys.readouterr().out


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_spreadsheets_csv_reads_like_parquet(tmp_path, separator):
    panel = PANEL.assign(entity=PANEL.entity.map("{:03}".format).replace("001", "NA"))
    panel.rename(columns=str.title).to_csv(
        tmp_path / "p.csv", sep=separator, index=False, encoding="utf-8-sig"
    )
    read = revenue_forecast.read_panel(tmp_path / "p.csv", "ISO8601")
    pd.testing.assert_frame_equal(read, panel, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("entity,date,target\na,01/02/2024,5\n", "'01/02/2024' in data row 1.*--date-format"),
        ('entity,date,target\na,2024-01-01,"1,234"\n', "'1,234' in data row 1"),
        ("entity,month,target\na,2024-01-01,5\n", "needs the columns"),
        ("", "error"),
    ],
)
def test_an_unreadable_panel_is_explained(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(SystemExit, match=message):
        revenue_forecast.main([str(tmp_path / "p.csv")])


def test_credit_limits_keep_their_promises():
    table = credit_limits.main([])
    short = table["falls short"]
    assert short[["10% quantile", "5% quantile"]].tolist() == pytest.approx([0.1, 0.05], abs=0.02)
    assert short["trust the confident, halve the rest"] < 0.1 < short["the median for everyone"]
    assert table["lent / revenue"].iloc[-3:].is_monotonic_decreasing


def test_serving_needs_no_sngbm_plugins(backend, tmp_path):
    expected = export_for_serving.main([str(tmp_path), "--backend", backend])
    blocked = "import sys; sys.modules['sngbm_plugins'] = None; import serve; serve.main()"
    for runtime in (backend, "onnx"):
        subprocess.run([sys.executable, "-c", blocked, tmp_path, runtime], cwd=EXAMPLES, check=True)
        np.testing.assert_allclose(np.load(tmp_path / "quantiles.npy"), expected, rtol=2e-4)


def test_tuning():
    search, study = tuning.main()
    assert search.best_params_ == {"estimator__max_depth": 2}
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
