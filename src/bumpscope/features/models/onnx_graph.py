"""ONNX graphs from NumPy code: functions that are applied to a `Tensor` write themselves down.

An exported model therefore comes from the very lines that score events here.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError, needs_extra

with needs_extra("export"):
    from onnx import ModelProto, NodeProto, helper, numpy_helper

# The first is old enough for the runtimes in the experiments' frameworks. The second has bits.
_OPSET, _BITWISE_OPSET = 13, 18
_OPERATIONS = {
    **{n: n.title() for n in ("sqrt", "exp", "log", "sin", "tanh", "sign", "floor", "equal")},
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow"},
    **{"absolute": "Abs", "negative": "Neg", "minimum": "Min", "maximum": "Max", "less": "Less"},
    **{"greater": "Greater", "less_equal": "LessOrEqual", "greater_equal": "GreaterOrEqual"},
    **{"bitwise_and": "And", "bitwise_or": "Or", "invert": "Not", "bitwise_xor": "BitwiseXor"},
    **{"isnan": "IsNaN", "isinf": "IsInf", "matmul": "MatMul"},
}


@dataclass(frozen=True, eq=False)
class Tensor(np.lib.mixins.NDArrayOperatorsMixin):
    """The output `name` of one of the `nodes`. It passes for an array of one event."""

    nodes: list[NodeProto]
    name: str
    dtype: np.dtype

    def __len__(self) -> int:
        return 1

    def __array_namespace__(self) -> ModuleType:
        return np

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: object) -> Tensor:
        if (name := ufunc.__name__) not in _OPERATIONS:
            return self.__array_function__(ufunc, (), inputs, {})
        kinds = (getattr(each, "dtype", type(each)) for each in inputs)
        *taken, given = ufunc.resolve_dtypes((*kinds, None))
        # Runtimes lack arithmetic without a sign, which wraps around as that with a sign does.
        taken = [np.dtype(np.int64)] * 2 if given == np.uint64 else taken
        result = given if given.kind == "b" else taken[0]
        return self.node(_OPERATIONS[name], result, *map(self.cast, inputs, taken)).astype(given)

    def __array_function__(self, function: Any, _: object, inputs: Any, options: Any) -> Tensor:
        if function.__name__ not in _FUNCTIONS:
            raise InputError(f"the function {function.__name__} cannot be written in ONNX")
        return _FUNCTIONS[function.__name__](*inputs, **options)

    def node(self, operation: str, dtype: DTypeLike, *inputs: Tensor, **attributes: Any) -> Tensor:
        name, names = f"{operation.lower()}_{len(self.nodes)}", [each.name for each in inputs]
        self.nodes.append(helper.make_node(operation, names, [name], name, **attributes))
        return replace(self, name=name, dtype=np.dtype(dtype))

    def cast(self, values: Any, dtype: DTypeLike) -> Tensor:
        """Numbers or a tensor, as a tensor of that type in this graph."""
        if isinstance(values, Tensor):
            return values.astype(dtype)
        constant = numpy_helper.from_array(np.asarray(values).astype(dtype))
        return self.node("Constant", dtype, value=constant)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self if dtype == self.dtype else self.node("Cast", dtype, self, to=_element(dtype))

    def at(self, places: Tensor | int, axis: int = 0) -> Tensor:
        return self.node("Gather", self.dtype, self, self.cast(places, np.int64), axis=axis)

    def view(self, dtype: DTypeLike) -> Tensor:
        """The bits of finite numbers in single precision, which ONNX can only work out."""
        size = np.abs(self.astype(float))
        power = np.maximum(np.floor(np.log(size) / np.log(2) + 1e-10), -126)
        bits = (power + 126) * 2**23 + size * 2 ** (23 - power) + (self < 0) * 2**31
        return np.floor(bits + 0.5).astype(dtype)


def onnx_model(
    outputs_of: Callable[..., Mapping[str, Any]], names: Sequence[str], dtype: DTypeLike
) -> ModelProto:
    """From `features`, of shape (events, names), to what `outputs_of` makes of its columns."""
    features = Tensor([], "features", np.dtype(dtype))
    outputs = outputs_of(*(features.at(place, axis=1) for place in range(len(names))))
    nodes = features.nodes + [helper.make_node("Identity", [outputs[n].name], [n]) for n in outputs]
    described = helper.make_tensor_value_info
    taken = [described("features", _element(dtype), ["events", len(names)])]
    given = [described(name, _element(each.dtype), ["events"]) for name, each in outputs.items()]
    opset = _BITWISE_OPSET if any("Bit" in each.op_type for each in nodes) else _OPSET
    model = helper.make_model_gen_version(
        helper.make_graph(nodes, "classifier", taken, given),
        producer_name="bumpscope",
        opset_imports=[helper.make_opsetid("", opset)],
    )
    helper.set_model_props(model, {"features": json.dumps(names)})
    model.doc_string = (
        f"The input 'features' takes unscaled {features.dtype} values, with a row for each event "
        f"and the columns {', '.join(names)}. The outputs are {' and '.join(map(repr, outputs))}."
    )
    return model


def _element(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _where(chosen: Tensor, *options: Any) -> Tensor:
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in options))
    return chosen.node("Where", dtype, chosen, *(chosen.cast(each, dtype) for each in options))


def _interp(x: Tensor, knots: FloatArray, values: FloatArray) -> Tensor:
    """By bisection."""
    steps = np.diff(knots, append=knots[-1])
    slopes = np.diff(values, append=values[-1]) / np.where(steps > 0, steps, np.inf)
    left, place = x.cast(knots, float), x.cast(0, np.int64)
    for bit in reversed(range(len(knots).bit_length())):
        trial = np.minimum(place + 2**bit, len(knots) - 1)
        place = _where(left.at(trial) <= x, trial, place)
    beyond = np.maximum(x - left.at(place), 0)
    return x.cast(values, float).at(place) + x.cast(slopes, float).at(place) * beyond


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    """From -π/2 to 3π/2. One step of Newton's method takes it from single precision to double."""
    angle = y.node("Atan", np.float32, (y / x).astype(np.float32)) + (x < 0) * np.pi
    sin, cos = np.sin(angle), np.cos(angle)
    return angle + (y * cos - x * sin) / (x * cos + y * sin)


# What ONNX lacks, or onnxruntime has in single precision only.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "concatenate": lambda parts, axis: parts[0].node("Concat", parts[0].dtype, *parts, axis=axis),
    "expand_dims": lambda x, axis: x.node("Unsqueeze", x.dtype, x, x.cast([axis], np.int64)),
    "stack": lambda parts, axis: np.concat([np.expand_dims(x, axis) for x in parts], axis),
    "interp": _interp,
    "arctan2": _arctan2,
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "isin": lambda x, values: sum(x == each for each in (np.nan, *values)) > 0,
    "nan_to_num": lambda x: np.where(np.isnan(x), 0, x),
    "right_shift": lambda x, n: x.node("BitShift", "u8", x, x.cast(n, "u8"), direction="RIGHT"),
    "ndtr": lambda x: (x.node("Erf", np.float32, (x / 2**0.5).astype(np.float32)) + 1) / 2,
    "hypot": lambda x, y: np.sqrt(x * x + y * y),
    "cos": lambda x: np.sin(x + np.pi / 2),
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "sinh": lambda x: (np.exp(x) - np.exp(-x)) / 2,
    "arccos": lambda x: _arctan2(np.sqrt(np.abs(1 - x * x)), x),
    "arcsinh": lambda x: np.sign(x) * np.log(np.abs(x) + np.hypot(x, 1)),
}
