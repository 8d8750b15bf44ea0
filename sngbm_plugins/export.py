"""Write a model so that it can be served without this package."""

import json
import os
import shutil
import tempfile
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._backends import BACKENDS
from ._backends.protocol import Forest
from ._data.targets import EXPOSURE
from ._estimators.fitted import as_local
from ._estimators.frozen import refuse_steps
from ._estimators.mixin import as_levels
from ._export.formulas import mean_and_quantiles
from ._export.graph import Graph
from ._model.file import write_whole
from ._model.model import Model

__all__ = ["to_folder", "to_onnx"]

_FORMAT = "sngbm-plugins export"


def to_onnx(
    model: Any, path: str | os.PathLike[str], quantiles: ArrayLike = (0.05, 0.5, 0.95)
) -> None:
    """Write one ONNX file, from the features to the mean and the quantiles.

    Its input ``X`` is float32, or float64 for a LightGBM model of other than float32. The columns
    are in the training order, a missing value is NaN, and a category is its position in
    ``model.categories_``, or -1 for a new one. The metadata lists those too. A model fitted with
    offsets has a float64 input for each, such as ``base_margin_mu``, and one with an exposure has
    ``exposure``. The float64 outputs are ``mean``, as from `predict`, and ``quantiles``. It needs
    the ``onnx`` extra.

    Parameters
    ----------
    model : fitted SNGBMRegressor, or its Spark or Dask twin
        Of any built-in family. LightGBM's `linear_tree` and `zero_as_missing` are refused.
    path : str or path-like
        The file. An earlier one is replaced only by a whole new one.
    quantiles : array-like, default (0.05, 0.5, 0.95)
        The levels to serve.

    Examples
    --------
    >>> import onnxruntime
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=20, max_depth=2)).fit(X, y)
    >>> to_onnx(model, "model.onnx", quantiles=[0.05])
    >>> session = onnxruntime.InferenceSession("model.onnx")
    >>> mean, quantiles = session.run(None, {"X": X.astype(np.float32)})
    >>> np.allclose(quantiles, model.predict_quantiles(X, [0.05]), atol=1e-4)
    True
    """
    from ._export.onnx_file import build

    forests, graph, description = _describe(model, quantiles, with_start=False)
    if as_local(model).model_.schema.was_float32:
        description["dtype"] = "float32"
    write_whole(path, build(forests, graph, description))


def to_folder(
    model: Any, folder: str | os.PathLike[str], quantiles: ArrayLike = (0.05, 0.5, 0.95)
) -> None:
    """Write the native boosters, ``model.json``, and a ``predict.py`` that serves them.

    The script is the same for every model, and needs only NumPy and the backend. Its
    ``predict(X, base_margin=None, exposure=None)`` returns the mean and the quantiles.

    Parameters
    ----------
    model : fitted SNGBMRegressor, or its Spark or Dask twin
        Of any built-in family.
    folder : str or path-like
        An earlier export there is replaced only by a whole new one. Other files stay.
    quantiles : array-like, default (0.05, 0.5, 0.95)
        The levels to serve.

    Examples
    --------
    >>> import runpy
    >>> from xgboost import XGBRegressor
    >>> from sngbm_plugins import SNGBMRegressor
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(2_000, 2))
    >>> y = np.random.default_rng(1).normal(3 * X[:, 0], 0.1 + X[:, 1])
    >>> model = SNGBMRegressor(XGBRegressor(n_estimators=20, max_depth=2)).fit(X, y)
    >>> to_folder(model, "served", quantiles=[0.05])
    >>> mean, quantiles = runpy.run_path("served/predict.py")["predict"](X)
    >>> np.allclose(quantiles, model.predict_quantiles(X, [0.05]), atol=1e-4)
    True
    """
    forests, graph, description = _describe(model, quantiles, with_start=True)
    description |= {
        "steps": graph.steps,
        "constants": {n: v.tolist() for n, v in graph.constants.items()},
    }
    files = {
        description["boosters"][name]["file"]: forest.to_bytes() for name, forest in forests.items()
    }
    files["model.json"] = json.dumps(description, allow_nan=False).encode()
    files["predict.py"] = _script().encode()
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    earlier = _earlier_files(folder)
    if foreign := sorted(name for name in files.keys() - earlier if (folder / name).exists()):
        raise FileExistsError(
            f"{folder} holds {foreign}, which no export wrote. Use another folder."
        )
    with tempfile.TemporaryDirectory(dir=folder, prefix=".export") as scratch:
        for name, data in files.items():
            write_whole(Path(scratch, name), data)
        # All is on the disk by now, so only renaming is left.
        for name in files:
            shutil.move(Path(scratch, name), folder / name)
    for name in earlier - files.keys():
        (folder / name).unlink(missing_ok=True)


def _script() -> str:
    """`predict.py`, with the package's category matching in place of its import."""
    script, matching = (
        resources.files("sngbm_plugins").joinpath(name).read_text(encoding="utf-8")
        for name in ("_export/predict.py", "_data/matching.py")
    )
    return script.replace(
        "from .._data.matching import match\n", matching.split('"""\n', 1)[1] + "\n"
    )


def _earlier_files(folder: Path) -> set[str]:
    try:
        saved = json.loads((folder / "model.json").read_bytes())
        names = {Path(entry["file"]).name for entry in saved["boosters"].values()}
        return names | {"model.json", "predict.py"} if saved["format"] == _FORMAT else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _describe(
    estimator: Any, quantiles: ArrayLike, with_start: bool
) -> tuple[dict[str, Forest], Graph, dict[str, Any]]:
    refuse_steps((local := as_local(estimator)).estimator)
    model, levels = local.model_, as_levels(quantiles)
    if not (len(levels) and np.all((levels > 0) & (levels < 1))):
        raise ValueError(
            f"An export needs levels between 0 and 1, and not these ends: {quantiles!r}."
        )
    graph, backend, schema = Graph(), BACKENDS[model.backend], model.schema
    forests = {}
    for name, parameter in model.parameters.items():
        # Trees are summed in float32, so a large start value must stay out of them.
        intercept, slope = model.scaling(name)
        booster = parameter.forest.export(slope, intercept * with_start, schema, "base_score")
        forests[name] = type(parameter.forest)(booster)

    def output(name: str, X: Any) -> Any:
        return graph.sum_of_trees(name, X) + _start(model, name, forests[name])

    offsets = {name: graph.input(f"offset_{name}") for name in model.offset_names}
    offsets |= {EXPOSURE: np.log(offsets[EXPOSURE])} if EXPOSURE in offsets else {}
    mean, values = mean_and_quantiles(
        model, graph.input("X", len(schema.columns)), output, offsets, levels
    )
    categories = backend.served_categories(schema)
    description = {
        "format": _FORMAT,
        "backend": model.backend,
        "levels": levels.tolist(),
        "named": schema.named,
        "columns": [{"name": name, "categories": categories.get(name)} for name in schema.names],
        "dtype": "float64" if schema.wide_floats else "float32",
        "offsets": list(model.offset_names),
        "boosters": {name: {"file": f"{name}.{f.file_suffix}"} for name, f in forests.items()},
        "outputs": {"mean": mean.name, "quantiles": values.name},
    }
    return forests, graph.pruned(mean, values), description


def _start(model: Model, name: str, exported: Forest) -> float:
    """What the sum of an exported booster's trees lacks, in full precision."""
    if model.given and name in model.offset_names and name == "mu":
        # XGBoost drops its start value where there is an offset, and LightGBM has none then.
        return 0.0
    row, parameter = np.full((1, len(model.schema.columns)), np.nan), model.parameters[name]
    return float((model.scaling(name)(parameter.trees(row)) - exported.sum_of_trees(row))[0])
