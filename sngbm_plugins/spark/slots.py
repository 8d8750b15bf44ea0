"""Refuse at once a job that Spark would leave waiting for slots."""

import os
import re

from pyspark.sql import SparkSession


def check_slots(spark: SparkSession, workers: int) -> None:
    if workers == 1:
        return
    master = spark.conf.get("spark.master", "") or ""
    is_local = master == "local" or master.startswith("local[")
    dynamic = (spark.conf.get("spark.dynamicAllocation.enabled", "false") or "").lower() == "true"
    if dynamic and not is_local:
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

    cpus = setting("task.cpus") or 1
    if found := re.fullmatch(r"local(?:\[\s*(\d+|\*).*\])?", master):
        return int((os.cpu_count() or 1) if found[1] == "*" else found[1] or 1) // cpus
    if found := re.match(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)", master):
        return int(found[1]) * (int(found[2]) // cpus)
    if master.startswith("spark://"):
        return setting("cores.max") // cpus if setting("cores.max") else None
    if master.startswith(("yarn", "k8s")) and setting("executor.instances"):
        return setting("executor.instances") * ((setting("executor.cores") or 1) // cpus)
    return None
