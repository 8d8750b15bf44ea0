"""Finished LightGBM trees: merged, rescaled and exported through the text model."""

import json
from collections.abc import Sequence
from typing import Any, Self

import lightgbm as lgb
import numpy as np
from scipy import sparse

from ..._arrays import Array
from ..._data.schema import Schema
from ..protocol import Forest

Block = dict[str, str]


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
                    trees.append(_rescale(tree, float(factor)))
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

    def export(self, slope: float, intercept: float, schema: Schema) -> lgb.Booster:
        header, trees = _parse(self.booster)
        trees = [_rescale(tree, slope, gain=slope**2) for tree in trees if slope] or [_empty_tree()]
        _rescale(trees[-1], 1.0, shift=intercept)
        if names := accepted_names(schema):
            header["feature_names"] = " ".join(names)
        categories = [c.categories for c in schema.columns if c.categories is not None]
        return _assemble(header, trees, categories if schema.named else None)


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
        tree["split_gain"] = " ".join(map(repr, np.minimum(gains, 3e38).tolist()))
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
