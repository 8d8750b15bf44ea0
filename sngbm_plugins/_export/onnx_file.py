"""Build one ONNX model from the converted trees and the graph."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxmltools
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType

from .._backends.protocol import CategorySplit, Forest
from .graph import Graph

OPSET, IR_VERSION = 17, 8
CONVERTERS = {"xgboost": onnxmltools.convert_xgboost, "lightgbm": onnxmltools.convert_lightgbm}


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any, dtype: Any, name: str | None = None) -> str:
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
            operation, options = (
                "GatherElements" if operation == "Entries" else "Gather",
                {"axis": -1},
            )
        elif operation == "Less":
            operation, inputs, options = (
                "Cast",
                [self.add("Less", inputs)],
                {"to": TensorProto.DOUBLE},
            )
        elif operation == "Where":
            inputs = [self.add("Cast", inputs[:1], to=TensorProto.BOOL), *inputs[1:]]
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

    def with_indicators(self, features: str, splits: list[CategorySplit]) -> str:
        """The features, and then a column for each of the splits, which must be sorted."""
        parts = [features]
        for column in sorted({split.column for split in splits}):
            own = [split for split in splits if split.column == column]
            other = max(max(split.codes, default=0) for split in own) + 1
            # A row for each code, one for any higher, and a last one for a missing value.
            table = np.array(
                [
                    [*(np.isin(np.arange(other + 1), s.codes) == s.go_right), s.missing_right]
                    for s in own
                ]
            ).T
            code = self.add("Gather", [features, self.constant(column, np.int64)], axis=1)
            is_known = self.add("GreaterOrEqual", [code, self.constant(0, np.float32)])
            code = self.add("Min", [code, self.constant(other, np.float32)])
            code = self.add("Where", [is_known, code, self.constant(other + 1, np.float32)])
            rows = self.add("Cast", [code], to=TensorProto.INT64)
            found = self.add("Gather", [self.constant(table, np.uint8), rows], axis=0)
            parts.append(self.add("Cast", [found], to=TensorProto.FLOAT))
        return self.add("Concat", parts, axis=1)


def build(forests: Mapping[str, Forest], graph: Graph, description: Mapping[str, Any]) -> bytes:
    builder, width, features = _Builder(), len(description["columns"]), "X"
    if description["missing"] is not None:
        is_missing = builder.add(
            "Equal", ["X", builder.constant(description["missing"], np.float32)]
        )
        features = builder.add("Where", [is_missing, builder.constant(np.nan, np.float32), "X"])
    for name, forest in forests.items():
        # The converters copy a subtree for each category in a split, so they get none.
        booster, splits = forest.on_numbers()
        types = [("X", FloatTensorType([None, width + len(splits)]))]
        converted = CONVERTERS[description["backend"]](booster, initial_types=types)
        (trees,) = (n for n in converted.graph.node if n.op_type == "TreeEnsembleRegressor")
        trees.input[:], trees.output[:] = (
            [builder.with_indicators(features, splits)],
            [f"{name}_trees"],
        )
        trees.name = f"{name}_booster"
        builder.nodes.append(trees)
        builder.step("Sum", [builder.add("Cast", [f"{name}_trees"], to=TensorProto.DOUBLE)], name)
    inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, ["rows", width])]
    for name in description["offsets"]:
        given = name if name == "exposure" else f"base_margin_{name}"
        inputs.append(helper.make_tensor_value_info(given, TensorProto.DOUBLE, ["rows"]))
        builder.add("Identity", [given], f"offset_{name}")
    for name, values in graph.constants.items():
        builder.constant(values, np.float64, name)
    for step in graph.steps:
        builder.step(*step)
    builder.add("Identity", [description["outputs"]["mean"]], "mean")
    builder.add("Identity", [description["outputs"]["quantiles"]], "quantiles")
    outputs = [
        helper.make_tensor_value_info("mean", TensorProto.DOUBLE, ["rows"]),
        helper.make_tensor_value_info(
            "quantiles", TensorProto.DOUBLE, ["rows", len(description["levels"])]
        ),
    ]
    model = helper.make_model(
        helper.make_graph(builder.nodes, "sngbm", inputs, outputs, builder.constants),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 1)],
        ir_version=IR_VERSION,
        producer_name="sngbm-plugins",
    )
    helper.set_model_props(
        model, {key: json.dumps(description[key]) for key in ("columns", "levels")}
    )
    return bytes(model.SerializeToString())
