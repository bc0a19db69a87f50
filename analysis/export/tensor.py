"""An array that records numpy's operations as an ONNX graph, so that code written for numpy can be exported."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

OPSETS = {"": 18, "ai.onnx.ml": 3}  # the oldest with all that is needed, so that old runtimes can load the file
IR_VERSION = 8
UFUNCS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "matmul": "MatMul",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "cos": "Cos",
    "sin": "Sin",
    "arcsinh": "Asinh",
    "minimum": "Min",
    "maximum": "Max",
    "rint": "Round",
    "bitwise_xor": "BitwiseXor",
}
COMPARISONS = {"less": "Less", "greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}
REDUCTIONS = {np.sum: "ReduceSum", np.max: "ReduceMax"}


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """The operations recorded so far."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> "Tensor":
        self._inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return Tensor(self, name, dtype)

    def tensor(self, value: Any, dtype: DTypeLike) -> "Tensor":
        """A tensor as it is, and anything else as a constant of this type."""
        if isinstance(value, Tensor):
            return value
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"constant_{len(self._constants)}"))
        return Tensor(self, self._constants[-1].name, dtype)

    def node(self, operator: str, inputs: Sequence["Tensor"], dtype: DTypeLike, **attributes: Any) -> "Tensor":
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, [each.name for each in inputs], [name], **attributes))
        return Tensor(self, name, dtype)

    def model(self, outputs: Mapping[str, tuple["Tensor", Sequence[int | str]]]) -> onnx.ModelProto:
        """The checked model, with a tensor and its shape for each name of an output."""
        nodes, described = list(self._nodes), []
        for name, (tensor, shape) in outputs.items():
            nodes.append(helper.make_node("Identity", [tensor.name], [name]))
            described.append(helper.make_tensor_value_info(name, _element_type(tensor.dtype), shape))
        model = helper.make_model(
            helper.make_graph(nodes, "clusterbin", self._inputs, described, self._constants),
            opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="clusterbin",
        )
        onnx.checker.check_model(model, full_check=True)
        return model


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. Numbers and arrays that meet it take its type."""

    def __init__(self, graph: Graph, name: str, dtype: DTypeLike) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def apply(self, operator: str, *integers: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Any:
        """An operator whose further inputs are indices, axes or a shape."""
        inputs = [self, *(self.graph.tensor(each, np.int64) for each in integers)]
        return self.graph.node(operator, inputs, dtype or self.dtype, **attributes)

    def astype(self, dtype: DTypeLike) -> Self:
        return self if self.dtype == dtype else self.apply("Cast", dtype=dtype, to=_element_type(dtype))

    def take(self, indices: Any, axis: int) -> Self:
        return self.apply("Gather", indices, axis=axis)

    def argmax(self, axis: int) -> Self:
        return self.apply("ArgMax", dtype=np.int64, axis=axis, keepdims=0)

    def clip(self, low: float, high: float) -> Self:
        bounds = (self.graph.tensor(bound, self.dtype) for bound in (low, high))
        return self.graph.node("Clip", [self, *bounds], self.dtype)  # type: ignore[return-value]

    @property
    def T(self) -> Self:
        return self.apply("Transpose")

    def __getitem__(self, rows: Any) -> Self:
        return self.take(np.arange(rows.stop)[rows] if isinstance(rows, slice) else rows, axis=0)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if name == "isfinite":
            return np.abs(self) < np.inf
        inputs = [self.graph.tensor(each, self.dtype) for each in operands]
        if name in COMPARISONS:
            return self.graph.node(COMPARISONS[name], inputs, bool)
        if name == "right_shift":
            return self.graph.node("BitShift", inputs, self.dtype, direction="RIGHT")
        if self.dtype == np.uint64 and name in ("add", "multiply"):
            # Older runtimes can do this only with a sign, which leaves the same bits.
            return ufunc(*(each.astype(np.int64) for each in inputs)).astype(np.uint64)
        return self.graph.node(UFUNCS[name], inputs, self.dtype)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        if function is np.atleast_1d:
            return self
        if function is np.concatenate:
            return self.graph.node("Concat", arguments[0], self.dtype, axis=options.get("axis", 0))
        if function is np.where:
            condition, *choices = arguments
            dtype = next((each.dtype for each in choices if isinstance(each, Tensor)), np.float32)
            inputs = [self.graph.tensor(condition, bool), *(self.graph.tensor(each, dtype) for each in choices)]
            return self.graph.node("Where", inputs, dtype)
        return self.apply(REDUCTIONS[function], [options["axis"]], keepdims=int(options.get("keepdims", False)))
