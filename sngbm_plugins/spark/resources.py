"""A job's slots, threads and GPUs. One that Spark would leave waiting is refused at once."""

import os
import re
from dataclasses import replace
from fractions import Fraction

from pyspark import TaskContext
from pyspark.sql import SparkSession

from .._training.settings import Settings


def check_slots(spark: SparkSession, workers: int) -> None:
    if workers == 1:
        return
    master = spark.conf.get("spark.master", "") or ""
    dynamic = (spark.conf.get("spark.dynamicAllocation.enabled", "false") or "").lower() == "true"
    if dynamic and not _is_local(spark):
        raise ValueError(
            "Workers must all start together, which Spark refuses under dynamic allocation. Set "
            "spark.dynamicAllocation.enabled=false."
        )
    slots = _known_slots(spark, master)
    if slots is not None and workers > slots:
        raise ValueError(
            f"num_workers={workers}, but the cluster has {slots} task slot(s), and all workers "
            "must run at the same time."
        )


def _known_slots(spark: SparkSession, master: str) -> int | None:
    def setting(name: str) -> int:
        return int(spark.conf.get(f"spark.{name}", None) or 0)

    def slots(cores: int) -> int:
        return int(cores // Fraction(spark.conf.get("spark.task.cpus", None) or 1))

    if found := re.fullmatch(r"local(?:\[\s*(\d+|\*).*\])?", master):
        return slots(int((os.cpu_count() or 1) if found[1] == "*" else found[1] or 1))
    if found := re.match(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)", master):
        return int(found[1]) * slots(int(found[2]))
    if master.startswith("spark://"):
        return slots(setting("cores.max")) or None
    if master.startswith(("yarn", "k8s")) and setting("executor.instances"):
        return setting("executor.instances") * slots(setting("executor.cores") or 1)
    return None


def _is_local(spark: SparkSession) -> bool:
    return bool(re.fullmatch(r"local(\[.*\])?", spark.conf.get("spark.master", "") or ""))


def task_threads() -> int:
    """A task may have a fraction of a core."""
    context = TaskContext.get()
    return max(int(context.cpus()), 1) if context else 1


def _wants_gpu(settings: Settings) -> bool:
    params = settings.config.params
    return str(params.get("device", params.get("device_type", "cpu"))).startswith(("cuda", "gpu"))


def check_gpus(spark: SparkSession, workers: int, settings: Settings) -> None:
    if not _wants_gpu(settings) or workers == 1:
        return
    if ":" in settings.config.params.get("device", "") or "gpu_device_id" in settings.config.params:
        raise ValueError("Spark gives each worker its GPU, so the config must not name one.")
    if (
        not _is_local(spark)
        and float(spark.conf.get("spark.task.resource.gpu.amount", None) or 0) < 1
    ):
        raise ValueError("Workers must not share a GPU. Set spark.task.resource.gpu.amount=1.")


def on_gpu(settings: Settings, ordinal: int | str) -> Settings:
    """With this GPU, if the config asks for one and names none."""
    config = settings.config
    if not _wants_gpu(settings) or ":" in config.params.get("device", ""):
        return settings
    is_xgboost = config.backend == "xgboost"
    params = (
        {**config.params, "device": f"cuda:{ordinal}"}
        if is_xgboost
        else {"gpu_device_id": int(ordinal), **config.params}
    )
    return replace(settings, config=replace(config, params=params))
