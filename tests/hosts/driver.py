"""What across_hosts.py runs on the first host: fits that must work, then one that must fail."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from cluster_support import (
    CONFIG,
    ENDLESS_FIT,
    FEATURES,
    TEST,
    TRAIN,
    assert_as_good_as_one_machine,
    wait_for,
)
from distributed import Client
from support import estimator

from sngbm_plugins import metrics

BACKENDS = ["xgboost", "lightgbm"]


def with_dask(address):
    import dask.dataframe as dd

    from sngbm_plugins.dask import DaskSNGBMRegressor

    client, frame = Client(address), dd.from_pandas(TRAIN, npartitions=3)
    client.wait_for_workers(3, timeout=120)

    def fit(backend, **config):
        model = DaskSNGBMRegressor(estimator(backend, **CONFIG | config), client=client)
        return model.fit(frame[FEATURES], frame.label)

    return fit


def with_spark(address):
    from pyspark.sql import SparkSession

    from sngbm_plugins.spark import SparkSNGBMRegressor

    settings = {
        "spark.ui.enabled": "false",
        "spark.cores.max": "3",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
        "spark.executor.heartbeatInterval": "5s",
        "spark.network.timeout": "40s",
        "spark.network.timeoutInterval": "5s",
    }
    frame = (
        SparkSession.builder.master(address)
        .config(map=settings)
        .getOrCreate()
        .createDataFrame(TRAIN)
    )

    def fit(backend, **config):
        model = SparkSNGBMRegressor(
            features_col=FEATURES, num_workers=3, backend=backend, **CONFIG | config
        )
        return model.fit(frame).to_local()

    return fit


def kill_a_client_in_its_fit(address):
    """The fits that follow must not wait for it."""
    doomed = subprocess.Popen([sys.executable, "-c", ENDLESS_FIT, address])
    try:
        with Client(address, set_as_default=False) as client:
            wait_for(lambda: "sngbm-" in str(client.processing()), 120)
        time.sleep(20)
        assert doomed.poll() is None
    finally:
        doomed.kill()


def main(engine, address, cut):
    fit, pool = {"dask": with_dask, "spark": with_spark}[engine](address), ThreadPoolExecutor(2)
    if engine == "dask":
        kill_a_client_in_its_fit(address)
    for backend, model in zip(BACKENDS, pool.map(fit, BACKENDS, timeout=400), strict=True):
        gap = assert_as_good_as_one_machine(model, backend)
        nll = metrics.nll(TEST.label, model.predict_dist(TEST[FEATURES]))
        print(f"{engine}, {backend}: NLL {nll:.3f}, which is {gap:+.3f} from one machine's")
    endless = pool.submit(fit, "lightgbm" if engine == "dask" else "xgboost", n_estimators=100_000)
    time.sleep(25)
    assert not endless.done(), endless.exception()
    subprocess.run(cut.split(), check=True)
    start, error = time.monotonic(), endless.exception(timeout=300)
    assert error is not None
    print(f"{engine}: the cut ended the fit after {time.monotonic() - start:.0f} s: {error!s:.100}")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    # An orderly end would wait for the host that was cut off.
    sys.stdout.flush()
    os._exit(0)
