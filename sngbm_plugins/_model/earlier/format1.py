"""Read what release 0.1.0 saved, by restating its description in today's format."""

from typing import Any

import numpy as np

# Format 1 keeps these among a family's fields. They belong to the shape and the training loss.
NOT_OF_THE_FAMILY = ("unit", "robust", "knots", "values")


def upgrade_family(saved: dict[str, Any]) -> dict[str, Any]:
    own = {k: v for k, v in saved["fields"].items() if k not in NOT_OF_THE_FAMILY}
    return {"name": saved["name"], "fields": own}


def upgrade(saved: dict[str, Any]) -> dict[str, Any]:
    fields, corrections = saved["family"]["fields"], {}
    for position, (name, entry) in enumerate(saved["parameters"].items()):
        intercept, slope = entry.pop("intercept"), entry.pop("slope")
        entry["scaling"] = [intercept, 1.0 if position else slope]
        if position:
            # Such a booster was grown in its parameter's units, so its slope is all calibration.
            corrections[name] = [intercept * (1 - slope), slope]
    shape = {key: fields[key] for key in ("knots", "values")} if "knots" in fields else None
    samples = (saved.pop("provenance") or {"samples": []})["samples"]
    saved["fingerprints"] = [
        {"rows": rows, "hashes": np.array(hashes, np.uint64).view(np.int64)}
        for rows, hashes in samples
    ]
    saved |= {"given": None, "is_censored": False}
    family = upgrade_family(saved.pop("family"))
    saved["calibration"] = {"family": family, "corrections": corrections, "shape": shape}
    if isinstance(distribution := saved["arguments"].get("distribution"), dict):
        saved["arguments"]["distribution"] = upgrade_family(distribution)
    # Its folds were averaged, and a refit of the loaded estimator is to do the same.
    saved["arguments"]["average"] = True
    return saved
