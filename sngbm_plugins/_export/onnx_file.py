"""Build one ONNX model from the trees and the graph."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .._backends.protocol import CategorySplit, Forest, Tree
from .graph import Graph

OPSET, ML_OPSET, IR_VERSION = 17, 3, 8
DOUBLE = TensorProto.DOUBLE


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any, dtype: Any = np.float64, name: str | None = None) -> str:
        name = name or f"k{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(
        self, operation: str, inputs: list[str], output: str | None = None, **options: Any
    ) -> str:
        output = output or f"n{len(self.nodes)}"
        outputs = [output, f"{output}_positions"] if operation == "TopK" else [output]
        self.nodes.append(helper.make_node(operation, inputs, outputs, **options))
        return output

    def step(self, operation: str, inputs: list[str], output: str) -> None:
        """One of the graph's steps. Those not named here are ONNX operations as they stand."""
        options: dict[str, Any] = {}
        if operation in ("Columns", "Lookup", "Entries"):
            inputs = [inputs[0], self.add("Cast", inputs[1:], to=TensorProto.INT64)]
            operation = "GatherElements" if operation == "Entries" else "Gather"
            options = {"axis": -1}
        elif operation in ("Less", "IsNaN"):
            # Older runtimes test only float32 for NaN.
            if operation == "IsNaN":
                inputs = [self.add("Cast", inputs, to=TensorProto.FLOAT)]
            operation, inputs, options = "Cast", [self.add(operation, inputs)], {"to": DOUBLE}
        elif operation in ("Where", "Blank"):
            blank = [self.constant(np.nan)] if operation == "Blank" else []
            inputs = [self.add("Cast", inputs[:1], to=TensorProto.BOOL), *blank, *inputs[1:]]
            operation = "Where"
        elif operation in ("Sum", "Expand"):
            options = {"keepdims": 0} if operation == "Sum" else {}
            operation = "ReduceSum" if operation == "Sum" else "Unsqueeze"
            inputs = [*inputs, self.constant([-1], np.int64)]
        elif operation == "CumSum":
            inputs = [*inputs, self.constant(-1, np.int64)]
        elif operation == "Sort":
            inputs = [*inputs, self.add("Shape", inputs, start=1)]
            operation, options = "TopK", {"largest": 0}
        elif operation == "Concat":
            options = {"axis": -1}
        self.add(operation, inputs, output, **options)

    def sum_of_trees(self, trees: list[Tree], features: str, width: int, output: str) -> None:
        """This operator has no split on categories, so each such split reads a further column."""
        splits = sorted({split for tree in trees for split in tree.categories.values()})
        position = {split: width + i for i, split in enumerate(splits)}
        sizes = [len(tree.left) for tree in trees]
        column, value, left, right, missing_left = map(
            np.concatenate, list(zip(*trees, strict=True))[:5]
        )
        tree_ids, starts = np.repeat(np.arange(len(trees)), sizes), np.cumsum([0, *sizes])
        node_ids, is_leaf = np.arange(len(left)) - starts[tree_ids], left < 0
        for start, tree in zip(starts, trees, strict=False):
            for node, split in tree.categories.items():
                column[start + node], value[start + node] = position[split], 0.5
        summed = self.add(
            "TreeEnsembleRegressor",
            [self._with_indicators(features, splits)],
            domain="ai.onnx.ml",
            n_targets=1,
            nodes_treeids=tree_ids.tolist(),
            nodes_nodeids=node_ids.tolist(),
            nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
            nodes_featureids=(column * ~is_leaf).tolist(),
            nodes_values_as_tensor=numpy_helper.from_array(value),
            nodes_truenodeids=(left * ~is_leaf).tolist(),
            nodes_falsenodeids=(right * ~is_leaf).tolist(),
            nodes_missing_value_tracks_true=missing_left.astype(int).tolist(),
            target_treeids=tree_ids[is_leaf].tolist(),
            target_nodeids=node_ids[is_leaf].tolist(),
            target_ids=[0] * is_leaf.sum(),
            target_weights_as_tensor=numpy_helper.from_array(value[is_leaf]),
        )
        self.step("Sum", [self.add("Cast", [summed], to=DOUBLE)], output)

    def _with_indicators(self, features: str, splits: list[CategorySplit]) -> str:
        """The features, and then a column for each of the sorted splits, which is 1 to go right."""
        parts = [features]
        for column in sorted({split.column for split in splits}):
            own = [split for split in splits if split.column == column]
            other = max(max(split.codes, default=0) for split in own) + 1
            # A row for each code, one for any other, and a last one for a missing value.
            table = [
                [*(np.isin(np.arange(other + 1), s.codes) == s.go_right), s.missing_right]
                for s in own
            ]
            code = self.add("Gather", [features, self.constant(column, np.int64)], axis=1)
            is_number = self.add("Equal", [code, code])
            is_negative = self.add("Less", [code, self.constant(0)])
            code = self.add("Min", [code, self.constant(other)])
            code = self.add("Where", [is_negative, self.constant(other), code])
            code = self.add("Where", [is_number, code, self.constant(other + 1)])
            rows = self.add("Cast", [code], to=TensorProto.INT64)
            found = self.add("Gather", [self.constant(np.transpose(table), np.uint8), rows], axis=0)
            parts.append(self.add("Cast", [found], to=DOUBLE))
        return self.add("Concat", parts, axis=1)


def build(forests: Mapping[str, Forest], graph: Graph, description: Mapping[str, Any]) -> bytes:
    builder, width = _Builder(), len(description["columns"])
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(description["dtype"]))
    inputs = [helper.make_tensor_value_info("X", kind, ["rows", width])]
    renamed = {"X": builder.add("Cast", ["X"], to=DOUBLE)}
    for name in description["offsets"]:
        renamed[f"offset_{name}"] = name if name == "exposure" else f"base_margin_{name}"
        inputs.append(helper.make_tensor_value_info(renamed[f"offset_{name}"], DOUBLE, ["rows"]))
    for name, values in graph.constants.items():
        builder.constant(values, name=name)
    trees = {f"Trees {name}": forest.trees() for name, forest in forests.items()}
    for operation, names, output in graph.steps:
        names = [renamed.get(name, name) for name in names]
        if operation in trees:
            builder.sum_of_trees(trees[operation], names[0], width, output)
        else:
            builder.step(operation, names, output)
    shapes: dict[str, Any] = {"mean": ["rows"], "quantiles": ["rows", len(description["levels"])]}
    for name in shapes:
        builder.add("Identity", [description["outputs"][name]], name)
    outputs = [helper.make_tensor_value_info(name, DOUBLE, shape) for name, shape in shapes.items()]
    model = helper.make_model(
        helper.make_graph(builder.nodes, "sngbm", inputs, outputs, builder.constants),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)],
        ir_version=IR_VERSION,
        producer_name="sngbm-plugins",
    )
    helper.set_model_props(
        model, {key: json.dumps(description[key]) for key in ("columns", "levels")}
    )
    return bytes(model.SerializeToString())
