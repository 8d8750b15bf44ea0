"""Finished LightGBM trees: merged, rescaled and exported through the text model."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Self

import lightgbm as lgb
import numpy as np
from scipy import sparse

from ..._arrays import Array
from ..._data.schema import Schema
from ..protocol import CategorySplit, Forest, Start, Tree

Block = dict[str, str]
# The bits of a split's decision_type.
IS_CATEGORICAL, MISSING_GOES_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8


class LightGBMForest(Forest):
    file_suffix = "txt"
    _threads = 0

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(lgb.Booster(model_str=data.decode()))

    @classmethod
    def merge(cls, parts: Sequence[tuple[Any, Array]]) -> Self:
        trees = []
        for booster, factors in parts:
            header, own = _parse(booster)
            for tree, factor in zip(own, factors, strict=True):
                if factor != 0:
                    trees.append(tree if factor == 1 else _rescale(tree, float(factor)))
        return cls(_assemble(header, trees))

    @property
    def tree_count(self) -> int:
        return int(self.booster.num_trees())

    def to_bytes(self) -> bytes:
        return bytes(self.booster.model_to_string().encode())

    def use_threads(self, threads: int) -> None:
        self._threads = threads

    def predict(self, X: Any) -> Array:
        return self.booster.predict(X, raw_score=True, num_threads=self._threads)

    def contributions(self, X: Any) -> Array:
        values = self.booster.predict(X, pred_contrib=True, num_threads=self._threads)
        return values.toarray() if sparse.issparse(values) else values

    def splits_and_gains(self) -> tuple[Array, Array]:
        splits = self.booster.feature_importance("split").astype(float)
        return splits, self.booster.feature_importance("gain")

    def export(self, slope: float, intercept: float, schema: Schema, start: Start) -> lgb.Booster:
        header, trees = _parse(self.booster)
        trees = [_rescale(tree, slope, gain=slope**2) for tree in trees if slope] or [_empty_tree()]
        _rescale(trees[0], 1.0, shift=intercept)
        if names := accepted_names(schema):
            header["feature_names"] = " ".join(names)
        if any(column.is_spelt_out for column in schema.columns):
            # Its table of categories is JSON, so it must go by the frame's own codes instead.
            return _assemble(header, [_with_declared_codes(tree, schema) for tree in trees])
        categories = list(served_categories(schema).values())
        return _assemble(header, trees, categories if schema.named else None)

    def sum_of_trees(self, X: Any) -> Array:
        return self.predict(X)

    def leaf_rows(self) -> list[Array]:
        """For each tree, the training rows in each leaf."""
        return [_numbers(tree, "leaf_count") for tree in _parse(self.booster)[1]]

    def trees(self) -> list[Tree]:
        return [_as_tree(tree) for tree in _parse(self.booster)[1]]


def served_categories(schema: Schema) -> dict[str, list[Any]]:
    as_declared = any(column.is_spelt_out for column in schema.columns)
    return {
        c.name: list(c.declared if as_declared else c.categories)
        for c in schema.columns
        if c.categories is not None
    }


def _numbers(tree: Block, key: str, dtype: Any = np.int64) -> Array:
    return np.array(tree.get(key, "").split(), dtype=dtype)


def _category_splits(tree: Block) -> Iterator[tuple[int, CategorySplit]]:
    """Such a split's threshold is the position of a set of bits, whose codes go left."""
    ends, words = _numbers(tree, "cat_boundaries"), _numbers(tree, "cat_threshold", "<u4")
    columns, sets = _numbers(tree, "split_feature"), _numbers(tree, "threshold", float)
    for node in np.flatnonzero(_numbers(tree, "decision_type") & IS_CATEGORICAL):
        own = words[ends[int(sets[node])] : ends[int(sets[node]) + 1]]
        codes = np.flatnonzero(np.unpackbits(own.view(np.uint8), bitorder="little"))
        yield int(node), CategorySplit(int(columns[node]), tuple(codes.tolist()), False, True)


def _with_declared_codes(tree: Block, schema: Schema) -> Block:
    sets: list[Array] = []
    thresholds = tree.get("threshold", "").split()
    for node, split in _category_splits(tree):
        column, codes = schema.columns[split.column], list(split.codes)
        if column.categories is not None:
            codes = [column.declared.index(column.categories[code]) for code in codes]
        bits = np.isin(np.arange((max(codes, default=0) // 32 + 1) * 32), codes)
        thresholds[node] = str(len(sets))
        sets.append(np.packbits(bits, bitorder="little").view("<u4"))
    if sets:
        tree["threshold"], tree["cat_threshold"] = " ".join(thresholds), _text(np.concatenate(sets))
        tree["cat_boundaries"] = _text(np.cumsum([0, *map(len, sets)]))
    return tree


def _as_tree(tree: Block) -> Tree:
    """LightGBM numbers its leaves apart, from -1 down. Here they follow the splits."""
    kinds, leaves = _numbers(tree, "decision_type"), _numbers(tree, "leaf_value", float)
    zero_is_missing = kinds & (ZERO_IS_MISSING | IS_CATEGORICAL) == ZERO_IS_MISSING
    if tree.get("is_linear") == "1" or zero_is_missing.any():
        raise ValueError("ONNX cannot hold linear_tree or zero_as_missing. Use export.to_folder.")
    threshold, none = _numbers(tree, "threshold", float), np.full(len(leaves), -1)
    children = (_numbers(tree, key) for key in ("left_child", "right_child"))
    left, right = (np.r_[np.where(c < 0, len(kinds) + ~c, c), none] for c in children)
    # Where training had no NaN, LightGBM reads one as 0.
    goes_left = np.where(kinds & NAN_IS_MISSING, kinds & MISSING_GOES_LEFT > 0, threshold >= 0)
    column, value = np.r_[_numbers(tree, "split_feature"), none], np.r_[threshold, leaves]
    return Tree(
        column, value, left, right, np.r_[goes_left, none > 0], dict(_category_splits(tree))
    )


def _text(values: Array) -> str:
    return " ".join(map(repr, values.tolist()))


def accepted_names(schema: Schema) -> list[str] | None:
    names = [name.replace(" ", "_") for name in schema.feature_names]
    accepted = all(name and name.isprintable() and not set('",:[]{}') & set(name) for name in names)
    return names if schema.named and accepted and len(set(names)) == len(names) else None


def _fields(text: str) -> Block:
    return dict(line.split("=", 1) for line in text.split("\n") if "=" in line)


def _parse(booster: lgb.Booster) -> tuple[Block, list[Block]]:
    header, *trees = booster.model_to_string().split("\nend of trees\n")[0].split("\nTree=")
    return _fields(header), [_fields(tree) for tree in trees]


def _assemble(header: Block, trees: list[Block], categories: Any = None) -> lgb.Booster:
    header = {**header, "objective": "regression"}
    del header["tree_sizes"]
    lines = ["tree", *map("=".join, header.items()), ""]
    for position, tree in enumerate(trees or [_empty_tree()]):
        lines += [f"Tree={position}", *map("=".join, tree.items()), "", ""]
    lines += ["end of trees", "", "parameters:", "[objective: regression]", "", "end of parameters"]
    lines += ["", f"pandas_categorical:{json.dumps(categories)}", ""]
    return lgb.Booster(model_str="\n".join(lines))


def _rescale(tree: Block, factor: float, shift: float = 0.0, gain: float = 1.0) -> Block:
    for key in ("leaf_value", "internal_value"):
        tree[key] = " ".join(repr(float(value) * factor + shift) for value in tree[key].split())
    if gain != 1:
        gains = np.array(tree["split_gain"].split(), dtype=float) * gain
        tree["split_gain"] = _text(np.minimum(gains, 3e38))
    return tree


def _empty_tree() -> Block:
    return {
        "num_leaves": "1",
        "num_cat": "0",
        "leaf_value": "0",
        "leaf_count": "1",
        "internal_value": "",
        "is_linear": "0",
        "shrinkage": "1",
    }
