"""Finished XGBoost trees: merged, rescaled and exported through the saved model."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import xgboost as xgb
from scipy import sparse

from ..._arrays import Array
from ..._data.frames import category_labels
from ..._data.schema import Column, Schema
from ..protocol import CategorySplit, Forest, Start, Tree
from . import ubjson
from .internals import category_table, in_oldest_form, trees_and_dropout_weights

Json = dict[str, Any]
# XGBoost adds the trees to its start value in float32. One this many times larger than they are
# would round them away, so it is added last.
LARGEST_START = 300
FLOAT32_MAX = float(np.finfo(np.float32).max)


class XGBoostForest(Forest):
    file_suffix = "ubj"

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        booster = xgb.Booster(model_file=bytearray(data))
        # XGBoost 3.0 cannot read the base_score that later versions write, and takes 0.5.
        booster.set_param({"base_score": 0.0})
        return cls(booster)

    @classmethod
    def merge(cls, parts: Sequence[tuple[Any, Array]]) -> Self:
        (booster, factors), *others = parts
        if not others and np.array_equal(factors, np.ones(booster.num_boosted_rounds())):
            return cls(xgb.Booster(model_file=booster.save_raw("ubj")))
        trees = []
        for booster, factors in parts:
            document = _document(booster)
            for tree, factor in zip(_model(document)["trees"], factors, strict=True):
                if factor != 0:
                    trees.append(_rescale(tree, float(factor)))
        return cls(_assemble(document, trees))

    @property
    def tree_count(self) -> int:
        return int(self.booster.num_boosted_rounds())

    def to_bytes(self) -> bytes:
        return portable(bytes(self.booster.save_raw("ubj")))

    def use_threads(self, threads: int) -> None:
        self.booster.set_param("nthread", threads)

    def predict(self, X: Any) -> Array:
        return self.booster.inplace_predict(X, predict_type="margin", validate_features=False)

    def contributions(self, X: Any) -> Array:
        matrix = xgb.DMatrix(
            finite(X), feature_types=self.booster.feature_types, enable_categorical=True
        )
        return self.booster.predict(matrix, pred_contribs=True, validate_features=False)

    def splits_and_gains(self) -> tuple[Array, Array]:
        names = self.booster.feature_names or [f"f{i}" for i in range(self.booster.num_features())]
        splits = self.booster.get_score(importance_type="weight")
        gains = self.booster.get_score(importance_type="total_gain")
        return np.array([splits.get(n, 0.0) for n in names]), np.array(
            [gains.get(n, 0.0) for n in names]
        )

    def export(self, slope: float, intercept: float, schema: Schema, start: Start) -> xgb.Booster:
        document = _document(self.booster)
        trees = [
            _rescale(tree, slope, gain=slope**2) for tree in _model(document)["trees"] if slope
        ]
        trees = trees or [_empty_tree(document)]
        reach = sum(np.abs(tree["base_weights"]).max() for tree in trees)
        if start != "base_score" and abs(intercept) > LARGEST_START * max(reach, 1):
            _rescale(trees[-1], 1.0, shift=intercept)
        elif start == "first tree":
            _rescale(trees[0], 1.0, shift=intercept)
        else:
            # XGBoost 3.0 takes a number of more than nine digits for 0.5.
            digits = np.format_float_scientific(np.float32(intercept), trim="0")
            document["learner"]["learner_model_param"]["base_score"] = digits
        if schema.has_categories:
            for tree in trees:
                _use_declared_codes(tree, schema)
            if (table := category_table(document)) is not None:
                table.update(_category_table(schema))
        document["learner"]["feature_names"] = accepted_names(schema) or []
        return _assemble(document, trees)

    def sum_of_trees(self, X: Any, rounds: tuple[int, int] = (0, 0)) -> Array:
        zeros = np.zeros(X.shape[0], np.float32)
        return self.from_margin(X, zeros, output_margin=True, iteration_range=rounds)

    def from_margin(self, X: Any, margin: Array, **options: Any) -> Array:
        """Not by `inplace_predict`, which adds a margin wrongly for dart."""
        matrix = xgb.DMatrix(finite(X), base_margin=margin)
        return self.booster.predict(matrix, validate_features=False, **options)

    def first_leaf_covers(self) -> Array:
        """The training rows' sum of hessians in each node of the first tree, or 0 at a split."""
        tree = trees_and_dropout_weights(_document(self.booster))[0][0]
        return tree["sum_hessian"].astype(float) * (tree["left_children"] < 0)

    def trees(self) -> list[Tree]:
        return [_as_tree(tree) for tree in _scaled_by_dropout(_document(self.booster))]


def first_rounds(booster: xgb.Booster, rounds: int) -> xgb.Booster:
    """Before XGBoost 3.4.1 a slice loses its lists of categories, so they are put back."""
    if "c" not in (booster.feature_types or ()):
        return booster[:rounds]
    document = _document(booster[:rounds])
    if (table := category_table(document)) is not None:
        table.update(category_table(_document(booster)) or {})
    return xgb.Booster(model_file=bytearray(ubjson.dumps(document)))


def portable(data: bytes) -> bytes:
    """A saved model, in the form that every supported XGBoost reads alike."""
    return ubjson.dumps(in_oldest_form(ubjson.loads(data)))


def _as_tree(tree: Json) -> Tree:
    column, left, right = (
        tree[key].astype(int) for key in ("split_indices", "left_children", "right_children")
    )
    # XGBoost goes left under its threshold, and not on it.
    value = tree["split_conditions"].astype(float)
    value = np.where(left < 0, value, np.nextafter(value, -np.inf))
    return Tree(column, value, left, right, tree["default_left"] > 0, dict(_category_splits(tree)))


def finite(X: Any) -> Any:
    """A DMatrix refuses an infinity, which goes the same way as the largest number."""
    if not np.isinf(X.data if sparse.issparse(X) else X).any():
        return X
    return (
        X.minimum(FLOAT32_MAX).maximum(-FLOAT32_MAX)
        if sparse.issparse(X)
        else X.clip(-FLOAT32_MAX, FLOAT32_MAX)
    )


def served_categories(schema: Schema) -> dict[str, list[Any]]:
    return {c.name: list(c.declared) for c in schema.columns if c.categories is not None}


def _scaled_by_dropout(document: Json) -> list[Json]:
    trees, weights = trees_and_dropout_weights(document)
    return (
        trees
        if weights is None
        else [_rescale(t, float(w)) for t, w in zip(trees, weights, strict=True)]
    )


def _category_splits(tree: Json) -> Iterator[tuple[int, CategorySplit]]:
    parts = tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"]
    for node, start, size in zip(*parts, strict=True):
        codes = tuple(tree["categories"][start : start + size].tolist())
        yield (
            node,
            CategorySplit(
                int(tree["split_indices"][node]), codes, True, not tree["default_left"][node]
            ),
        )


def accepted_names(schema: Schema) -> list[str] | None:
    names = schema.feature_names
    return names if schema.named and not any(set("[]<") & set(name) for name in names) else None


def _document(booster: xgb.Booster) -> Json:
    document: Json = ubjson.loads(bytes(booster.save_raw("ubj")))
    return document


def _model(document: Json) -> Json:
    model: Json = document["learner"]["gradient_booster"]["model"]
    return model


def _assemble(document: Json, trees: list[Json]) -> xgb.Booster:
    trees = trees or [_empty_tree(document)]
    for position, tree in enumerate(trees):
        tree["id"] = position
    _model(document).update(
        trees=trees,
        tree_info=[0] * len(trees),
        iteration_indptr=list(range(len(trees) + 1)),
        gbtree_model_param={"num_parallel_tree": "1", "num_trees": str(len(trees))},
    )
    return xgb.Booster(model_file=bytearray(ubjson.dumps(document)))


def _rescale(tree: Json, factor: float, shift: float = 0.0, gain: float = 1.0) -> Json:
    def moved(key: str) -> Array:
        return tree[key].astype(float) * factor + shift

    # A leaf keeps its value where a split keeps its threshold.
    values = np.where(
        tree["left_children"] == -1, moved("split_conditions"), tree["split_conditions"]
    )
    tree["split_conditions"] = values.astype(">f4")
    tree["base_weights"] = moved("base_weights").astype(">f4")
    if gain != 1:
        gains = np.minimum(tree["loss_changes"].astype(float) * gain, FLOAT32_MAX)
        tree["loss_changes"] = gains.astype(">f4")
    return tree


def _empty_tree(document: Json) -> Json:
    features = document["learner"]["learner_model_param"]["num_feature"]
    return {
        "tree_param": {
            "num_deleted": "0",
            "num_feature": features,
            "num_nodes": "1",
            "size_leaf_vector": "1",
        },
        "parents": np.array([2**31 - 1], ">i4"),
        "sum_hessian": np.ones(1, ">f4"),
        "split_indices": np.zeros(1, ">i4"),
        **dict.fromkeys(("left_children", "right_children"), np.array([-1], ">i4")),
        **dict.fromkeys(("split_type", "default_left"), np.zeros(1, "u1")),
        **dict.fromkeys(("split_conditions", "base_weights", "loss_changes"), np.zeros(1, ">f4")),
        **dict.fromkeys(("categories", "categories_nodes"), np.zeros(0, ">i4")),
        **dict.fromkeys(("categories_segments", "categories_sizes"), np.zeros(0, ">i8")),
    }


def _use_declared_codes(tree: Json, schema: Schema) -> None:
    """Recode the splits to the training frame's own codes, as a plain booster would have them.

    A declared category that no training row had goes where missing values go.
    """
    codes: list[int] = []
    starts, sizes = [], []
    for node, split in _category_splits(tree):
        column, right = schema.columns[split.column], list(split.codes)
        if column.categories is not None:
            named = {column.categories[code] for code in right if code < len(column.categories)}
            if not tree["default_left"][node]:
                named |= set(column.declared) - set(column.categories)
            right = [code for code, value in enumerate(column.declared) if value in named]
            # XGBoost cannot load a split with no categories; no row has this code.
            right = right or [len(column.declared)]
        starts.append(len(codes))
        sizes.append(len(right))
        codes += right
    tree.update(
        categories=np.array(codes, ">i4"),
        categories_segments=np.array(starts, ">i8"),
        categories_sizes=np.array(sizes, ">i8"),
    )


def _category_table(schema: Schema) -> Json:
    """The table with which XGBoost 3.1 and later recode a frame, as XGBoost itself writes it."""

    def one_row(column: Column) -> Any:
        if column.categories is None:
            return [0.0]
        return pd.Categorical.from_codes([0], category_labels(column, any_type=False))

    frame = pd.DataFrame({f"f{i}": one_row(column) for i, column in enumerate(schema.columns)})
    matrix = xgb.DMatrix(frame, [0.0], enable_categorical=True)
    (booster := xgb.Booster({}, [matrix])).update(matrix, 0)
    return category_table(_document(booster)) or {}
