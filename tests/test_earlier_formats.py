"""Files that earlier releases wrote. The fixtures are never written again."""

import numpy as np
import pytest
from support import FIXTURES, FORMAT_2, FORMAT_2_ROWS

from sngbm_plugins import load_model

every_model = pytest.mark.parametrize("name", FORMAT_2["models"])


def opened(name):
    return load_model(FIXTURES / "format2" / f"{name}.sngbm")


def inputs(name, rows):
    """The features, the outcomes, and the offsets as a keyword."""
    saved = FORMAT_2["models"][name]
    offsets = {n: factor * rows.offset.to_numpy() for n, factor in saved["offsets"].items()}
    return rows[["a", "b", "c", "kind"]], rows[saved["target"]].to_numpy(), {"base_margin": offsets}


@every_model
def test_format_2_predicts_as_it_did(name, tmp_path):
    (X, y, offsets), expected = inputs(name, FORMAT_2_ROWS[:12]), FORMAT_2["models"][name]
    opened(name).save_model(tmp_path / "again")
    for model in (opened(name), load_model(tmp_path / "again")):
        dist = model.predict_dist(X, **offsets)
        found = {
            "predict": model.predict(X, **offsets),
            "quantiles": model.predict_quantiles(X, FORMAT_2["levels"], **offsets),
            "mean": dist.mean(),
            "std": dist.std(),
            **{method: getattr(dist, method)(y) for method in ("cdf", "logpdf", "mass", "crps")},
        }
        for key, values in found.items():
            np.testing.assert_allclose(values, expected[key], rtol=1e-6, atol=1e-9, err_msg=key)
