"""Write an ONNX graph in place. The functions of `onnx.helper` would copy each array several times."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from bagwood import __version__
from bagwood.runtime.arrays import Array

ML_DOMAIN = "ai.onnx.ml"


class OnnxGraph:
    """A value is known by its name, and no name that is made here is one of `reserved`."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.model = onnx.ModelProto(
            ir_version=10,
            producer_name="bagwood",
            producer_version=__version__,
            opset_import=[helper.make_opsetid("", 21), helper.make_opsetid(ML_DOMAIN, 5)],
            graph=onnx.GraphProto(name="bagwood"),
        )
        self._reserved = set(reserved)
        self._numbers = itertools.count()

    def _unreserved(self, name: str) -> str:
        while name in self._reserved:
            name += "_"
        return name

    def input(self, name: str, dtype: DTypeLike, width: int) -> str:
        self.model.graph.input.append(_value_info(name, dtype, width))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, *width: int) -> None:
        name = self._unreserved(name)
        self.model.graph.node.add(op_type="Identity", input=[value], output=[name])
        self.model.graph.output.append(_value_info(name, dtype, *width))

    def constant(self, value: ArrayLike) -> str:
        name = self._unreserved(f"constant_{next(self._numbers)}")
        self.model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def apply(self, operator: str, *operands: ArrayLike, domain: str = "", **attributes: Any) -> str:
        """Add a node, and give the name of its result. An operand is a name, or else a constant."""
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        result = self._unreserved(f"{operator}_{next(self._numbers)}")
        node = self.model.graph.node.add(op_type=operator, domain=domain, input=inputs, output=[result])
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                _set_array(node.attribute.add(name=name), value)
            else:
                node.attribute.append(helper.make_attribute(name, value))
        return result


def _set_array(attribute: onnx.AttributeProto, values: Array) -> None:
    """Signed integers and Booleans make a list, and any other array a tensor."""
    if values.dtype.kind in "ib":
        attribute.type = onnx.AttributeProto.INTS
        attribute.ints.extend(values.astype(np.int64, copy=False).tolist())
    else:
        attribute.type = onnx.AttributeProto.TENSOR
        attribute.t.CopyFrom(numpy_helper.from_array(values))


def _value_info(name: str, dtype: DTypeLike, *width: int) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["rows", *width])
