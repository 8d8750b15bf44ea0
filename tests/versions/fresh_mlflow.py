"""Serve the docs' MLflow model from its own requirements alone. Run by `make test-versions`."""

import subprocess
import sys

import mlflow
import numpy as np
from support import ROOT, run_page

SERVE = """
import importlib.util, mlflow, pandas
assert importlib.util.find_spec("sngbm_plugins") is None
mlflow.pyfunc.load_model("model").predict(pandas.read_csv("rows.csv")).to_csv("served.csv")
"""


def test_the_logged_model_serves_in_a_fresh_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page(ROOT / "docs" / "serving.md")
    mlflow.artifacts.download_artifacts(names["logged"].model_uri, dst_path="model")
    names["plain"].to_csv("rows.csv", index=False)
    subprocess.run([sys.executable, "-m", "venv", "fresh"], check=True)
    for arguments in ["-m", "pip", "install", "-qr", "model/requirements.txt"], ["-c", SERVE]:
        subprocess.run(["fresh/bin/python", "-I", *arguments], check=True)
    served = np.genfromtxt("served.csv", delimiter=",", skip_header=1)
    np.testing.assert_allclose(served[:, 1:3], names["expected"], rtol=1e-4)
