"""A trained network, with its scaling and its handling of gaps, as an ONNX model."""

import json
from typing import Any

import numpy as np

from bumpscope.errors import needs_extra
from bumpscope.features.models.classifier import Scorer
from bumpscope.features.models.network import LARGEST_LOGIT
from bumpscope.features.models.scaling import Scale, Scaling

with needs_extra("export"):
    from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

# Old enough for the runtimes in the experiments' frameworks.
_OPSET, _IR_VERSION = 13, 7


class _Graph:
    """`graph("Add", x, y)` adds a node and names its output. An array becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operation: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"{operation.lower()}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operation, names, [output], output, **attributes))
        return output

    def _constant(self, values: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def input_type(scaling: Scaling) -> type[np.floating]:
    """Single precision, which frameworks expect, unless it would blur or overflow a feature."""

    def fits(scale: Scale) -> bool:
        unit = scale.floor or scale.spread
        return abs(scale.centre) < 1e3 * scale.spread and 1e-30 < unit < 1e30

    return np.float32 if all(map(fits, scaling.scales)) else np.float64


def onnx_model(scorer: Scorer) -> ModelProto:
    """From `features`, of shape (events, features), to `score` and `log_odds`, each (events,)."""
    graph, scaling = _Graph(), scorer.scaling
    dtype = input_type(scaling)
    known = graph("Less", graph("Abs", "features"), dtype(np.inf))
    for placeholder in scaling.placeholders:
        known = graph("And", known, graph("Not", graph("Equal", "features", dtype(placeholder))))
    values = graph("Where", known, _scaled(graph, scaling), np.float32(0))
    gap_state = -scorer.ever_missing.astype(np.float32)
    layer = graph("Concat", values, graph("Where", known, np.float32(1), gap_state), axis=1)
    *hidden, last = zip(scorer.weights, scorer.biases, strict=True)
    for weights, biases in hidden:
        layer = graph("Gemm", layer, np.float32(weights), np.float32(biases))
        layer = graph("Mul", layer, graph("Sigmoid", layer))
    layer = graph("Gemm", layer, np.float32(last[0][:, None]), np.float32(last[1]))
    bound = np.float32(LARGEST_LOGIT)
    layer = graph("Tanh", graph("Div", graph("Reshape", layer, np.array([-1], np.int64)), bound))
    log_odds = graph("Mul", layer, bound, output="log_odds")
    # onnxruntime's Sigmoid is an approximation that loses the smallest scores.
    odds_against = graph("Exp", graph("Neg", log_odds))
    graph("Reciprocal", graph("Add", odds_against, np.float32(1)), output="score")

    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    inputs = [helper.make_tensor_value_info("features", element, ["events", len(scaling.names)])]
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["events"])
        for name in ("score", "log_odds")
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "classifier", inputs, outputs, graph.constants),
        producer_name="bumpscope",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    helper.set_model_props(model, {"features": json.dumps(scaling.names)})
    return model


def _scaled(graph: _Graph, scaling: Scaling) -> str:
    """`Scale.__call__` for all the features at once, in double precision as there."""
    centres, spreads, floors, tamed = (
        np.array(each)
        for each in zip(
            *((s.centre, s.spread, s.floor or 0.0, s.tamed) for s in scaling.scales), strict=True
        )
    )
    values = graph("Cast", "features", to=TensorProto.DOUBLE)
    if floors.any():
        logarithms = _asinh(graph, graph("Div", values, np.where(floors > 0, floors, 1.0)))
        values = graph("Where", floors > 0, logarithms, values)
    values = graph("Div", graph("Sub", values, centres), spreads)
    values = graph("Where", tamed, _asinh(graph, values), values)
    return graph("Cast", values, to=TensorProto.FLOAT)


def _asinh(graph: _Graph, values: str) -> str:
    """onnxruntime has Asinh in single precision only."""
    size = graph("Abs", values)
    root = graph("Sqrt", graph("Add", graph("Mul", size, size), 1.0))
    return graph("Mul", graph("Sign", values), graph("Log", graph("Add", size, root)))
