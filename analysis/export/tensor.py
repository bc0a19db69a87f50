"""An array that records numpy's operations as an ONNX graph, so that code written for numpy can be exported.

`np.exp(tensor)` or `tensor + 1` computes nothing. numpy hands the call to the tensor, which adds a node to its graph.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

Shape = Sequence[int | str]


class Versions(NamedTuple):
    """The versions of ONNX's operators, of those for trees, and of the file format. A runtime must know all three."""

    opset: int
    ml_opset: int
    ir: int


OPSET_18 = Versions(opset=18, ml_opset=3, ir=8)
OPSET_13 = Versions(opset=13, ml_opset=1, ir=7)  # for older runtimes; it lacks a fast xor

ARITHMETIC = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.remainder: "Mod",
    np.matmul: "MatMul",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.cos: "Cos",
    np.sin: "Sin",
    np.arcsinh: "Asinh",
    np.minimum: "Min",
    np.maximum: "Max",
    np.rint: "Round",
    np.bitwise_xor: "BitwiseXor",
}
COMPARISONS = {np.less: "Less", np.greater: "Greater", np.greater_equal: "GreaterOrEqual", np.equal: "Equal"}
REDUCTIONS = {np.sum: "ReduceSum", np.max: "ReduceMax"}


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """The operations recorded so far, to be written in these `versions` of ONNX."""

    def __init__(self, versions: Versions) -> None:
        self.versions = versions
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> "Tensor":
        """Add an input to the model, and return its tensor. An axis of any length has a name in place of a number."""
        self._inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return Tensor(self, name, dtype)

    def tensor(self, value: Any, dtype: DTypeLike) -> "Tensor":
        """Return a tensor as it is, and anything else as a constant of this type."""
        if isinstance(value, Tensor):
            return value
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return Tensor(self, name, dtype)

    def node(self, operator: str, inputs: Sequence["Tensor"], dtype: DTypeLike, **attributes: Any) -> Any:
        """Add one of ONNX's operators, and return the tensor of its result, which has this type."""
        name = f"{operator}_{len(self._nodes)}"
        input_names = [tensor.name for tensor in inputs]
        self._nodes.append(helper.make_node(operator, input_names, [name], **attributes))
        return Tensor(self, name, dtype)

    def model(self, outputs: Mapping[str, tuple["Tensor", Shape]]) -> onnx.ModelProto:
        """Return the checked model. `outputs` holds a tensor and its shape for the name of each output."""
        nodes = list(self._nodes)
        descriptions = []
        for name, (tensor, shape) in outputs.items():
            nodes.append(helper.make_node("Identity", [tensor.name], [name]))
            descriptions.append(helper.make_tensor_value_info(name, _element_type(tensor.dtype), shape))

        model = helper.make_model(
            helper.make_graph(nodes, "clusterbin", self._inputs, descriptions, self._constants),
            opset_imports=[
                helper.make_opsetid("", self.versions.opset),
                helper.make_opsetid("ai.onnx.ml", self.versions.ml_opset),
            ],
            ir_version=self.versions.ir,
            producer_name="clusterbin",
        )
        onnx.checker.check_model(model, full_check=True)
        return model


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. Numbers and arrays that meet it take its type."""

    def __init__(self, graph: Graph, name: str, dtype: DTypeLike) -> None:
        self.graph = graph
        self.name = name
        self.dtype = np.dtype(dtype)

    def apply(self, operator: str, *integers: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Any:
        """Return the result of an operator on this tensor. Its further inputs are indices, axes or a shape."""
        further_inputs = [self.graph.tensor(value, np.int64) for value in integers]
        return self.graph.node(operator, [self, *further_inputs], dtype or self.dtype, **attributes)

    def astype(self, dtype: DTypeLike) -> Self:
        if self.dtype == dtype:
            return self
        return self.apply("Cast", dtype=dtype, to=_element_type(dtype))

    def argmax(self, axis: int) -> Self:
        return self.apply("ArgMax", dtype=np.int64, axis=axis, keepdims=0)

    def clip(self, low: float, high: float) -> Self:
        bounds = [self.graph.tensor(bound, self.dtype) for bound in (low, high)]
        return self.graph.node("Clip", [self, *bounds], self.dtype)

    @property
    def T(self) -> Self:
        return self.apply("Transpose")

    def __getitem__(self, rows: Any) -> Self:
        """Take rows by an index, by an array or tensor of indices, or by a slice that has an end."""
        if isinstance(rows, slice):
            rows = np.arange(rows.stop)[rows]
        return self.apply("Gather", rows, axis=0)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """numpy calls this for operators such as `+`, and for functions of single elements such as `np.exp`."""
        if ufunc is np.isfinite:
            return np.abs(self) < np.inf
        inputs = [self.graph.tensor(operand, self.dtype) for operand in operands]
        if ufunc in COMPARISONS:
            return self.graph.node(COMPARISONS[ufunc], inputs, bool)
        if ufunc is np.right_shift:
            return self.graph.node("BitShift", inputs, self.dtype, direction="RIGHT")
        if ufunc is np.bitwise_xor and self.graph.versions.opset < 18:
            return _xor_bit_by_bit(*inputs)
        if ufunc in (np.add, np.multiply) and self.dtype == np.uint64:
            # Older runtimes can do this only with a sign, which leaves the same bits.
            signed: Any = [tensor.astype(np.int64) for tensor in inputs]
            return ufunc(*signed).astype(np.uint64)
        return self.graph.node(ARITHMETIC[ufunc], inputs, self.dtype)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        """numpy calls this for its other functions."""
        if function is np.atleast_1d:
            return self
        if function is np.concatenate:
            return self.graph.node("Concat", arguments[0], self.dtype, axis=options.get("axis", 0))
        if function is np.where:
            return self._where(*arguments)

        axes, keepdims = [options["axis"]], int(options.get("keepdims", False))
        if function is np.max and self.graph.versions.opset < 18:  # its axes were an attribute then, not an input
            return self.apply("ReduceMax", axes=axes, keepdims=keepdims)
        return self.apply(REDUCTIONS[function], axes, keepdims=keepdims)

    def _where(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        types = [choice.dtype for choice in (if_true, if_false) if isinstance(choice, Tensor)]
        dtype = types[0] if types else np.float32
        choices = [self.graph.tensor(choice, dtype) for choice in (if_true, if_false)]
        return self.graph.node("Where", [self.graph.tensor(condition, bool), *choices], dtype)


def _xor_bit_by_bit(first: Any, second: Any) -> Any:
    """Return `first ^ second` for two vectors of uint64: each bit is the sum of their two bits, modulo 2."""
    places = np.arange(64, dtype=np.uint64)
    bits = ((first >> places[:, None]) + (second >> places[:, None])) % 2
    place_values = (np.uint64(1) << places).view(np.int64)  # the highest is negative, which leaves the same bits
    return (place_values[None] @ bits.astype(np.int64))[0].astype(np.uint64)
