"""What the Spark and Dask tests share."""

import time

import numpy as np
import pandas as pd
import psutil
import pytest
from support import covered, estimator, sample

from sngbm_plugins import SNGBMRegressor, metrics

FEATURES = ["a", "b", "c", "kind"]
CONFIG = {"n_estimators": 30, "learning_rate": 0.2, "max_depth": 3}
ENDLESS_FIT = """
import sys, dask.array, distributed, xgboost
from sngbm_plugins.dask import DaskSNGBMRegressor
client = distributed.Client(sys.argv[1])
X = dask.array.random.random((6_000, 2), chunks=(1_000, 2))
DaskSNGBMRegressor(xgboost.XGBRegressor(n_estimators=1_000_000, max_depth=2)).fit(X, X[:, 0])
"""


def table(rows, seed):
    """`kind` follows `a`, so sorted partitions hold different categories."""
    drawn, rng = sample(rows, seed), np.random.default_rng(seed + 100)
    code = np.floor((drawn.X[:, 0] + 1) * 3 + rng.uniform(0, 2, rows)).astype(int)
    frame = pd.DataFrame(drawn.X[:, :3], columns=FEATURES[:3])
    return frame.assign(kind=np.array(list("qwertyui"))[code], label=drawn.y + 2 * (code % 2))


TRAIN, TEST = table(8_000, 0), table(4_000, 1)
# 3.3 standard errors of the gap between the test rows' total and its forecast.
TOTAL_ERROR = 3.3 * TEST.label.std() * len(TEST) * np.sqrt(1 / len(TEST) + 1 / len(TRAIN))


def assert_as_good_as_one_machine(model, backend, train=TRAIN):
    local = SNGBMRegressor(estimator(backend, **CONFIG), calibration=model.calibration)
    local.fit(train[FEATURES], train.label)
    ours, theirs = (m.predict_dist(TEST[FEATURES]) for m in (model, local))
    assert metrics.nll(TEST.label, ours) == pytest.approx(metrics.nll(TEST.label, theirs), abs=0.02)
    assert covered(ours, TEST.label) == pytest.approx(covered(theirs, TEST.label), abs=0.02)
    return metrics.nll(TEST.label, ours) - metrics.nll(TEST.label, theirs)


def training_processes(marker):
    """This test run's descendants that match `marker` and have a connection to another of them."""
    found = {}
    for process in psutil.Process().children(recursive=True):
        try:
            if marker in " ".join(process.cmdline()):
                found[process] = [c for c in process.net_connections("tcp") if c.raddr]
        except psutil.Error:
            continue
    ports = {c.laddr.port for connections in found.values() for c in connections}
    return [
        p for p, connections in found.items() if any(c.raddr.port in ports for c in connections)
    ]


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
