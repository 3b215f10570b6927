"""Writing an ONNX graph as array arithmetic. All numbers are float64 or int64."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from gbwm_gym.arrays import Array

FLOAT, INT, BOOL = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.BOOL
END = 2**62  # of a slice


def _operator(name: str, swapped: bool = False) -> Callable[[Value, Any], Value]:
    return lambda self, other: self.graph.op(name, *((other, self) if swapped else (self, other)))


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph. ONNX does not mix types, so write `1.0` beside floats and `1` beside integers."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # so that `array * value` comes here
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__, __matmul__, __and__ = _operator("Div"), _operator("MatMul"), _operator("And")
    __gt__, __ge__, __le__ = _operator("Greater"), _operator("GreaterOrEqual"), _operator("LessOrEqual")

    def op(self, name: str, *others: Any, **attributes: Any) -> Value:
        return self.graph.op(name, self, *others, **attributes)

    def clip(self, low: Any, high: Any) -> Value:
        return self.op("Max", low).op("Min", high)

    def cast(self, kind: int) -> Value:
        return self.op("Cast", to=kind)

    def column(self) -> Value:
        """From `(n,)` to `(n, 1)`."""
        return self.op("Unsqueeze", [1])

    def columns(self, start: int, end: int = END) -> Value:
        """`[:, start:end]`."""
        return self.op("Slice", [start], [end], [1])

    def pick(self, table: Any) -> Value:
        """`table[self]`."""
        return self.graph.op("Gather", table, self)

    def where(self, chosen: Any, otherwise: Any) -> Value:
        return self.op("Where", chosen, otherwise)

    def repeated(self, row: Any) -> Value:
        """An array `(...)` once for each of this value's rows: `(n, ...)`."""
        shape = self.op("Shape", end=1).op("Concat", np.array(np.shape(row), dtype=int), axis=0)
        return self.graph.op("Expand", row, shape)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []
        self._numbers = count()

    def input(self, name: str, kind: int, shape: Sequence[int | str]) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return Value(self, name)

    def op(self, name: str, *inputs: Any, **attributes: Any) -> Value:
        result = self._new(name)
        self.nodes.append(helper.make_node(name, list(map(self._name, inputs)), [result.name], **attributes))
        return result

    def loop(
        self, most: Any, start: Sequence[Value], step: Callable[..., tuple[Any, Sequence[Value]]]
    ) -> list[Value]:
        """The float state after `going, state = step(index, *state)` has run `most` times, or stopped."""
        outer, self.nodes = self.nodes, []
        arguments = [self._new("loop") for _ in range(len(start) + 2)]
        going, state = step(arguments[0], *arguments[2:])
        results = [self.op("Identity", value) for value in (going, *state)]
        kinds: list[tuple[int, list[int] | None]] = [(INT, []), (BOOL, []), *[(FLOAT, None)] * len(start)]
        inputs, outputs = (
            [
                helper.make_tensor_value_info(value.name, *kind)
                for value, kind in zip(values, their, strict=True)
            ]
            for values, their in ((arguments, kinds), (results, kinds[1:]))
        )
        body, self.nodes = helper.make_graph(self.nodes, self._new("body").name, inputs, outputs), outer
        final = [self._new("Loop") for _ in start]
        names = list(map(self._name, (most, True, *start)))
        self.nodes.append(helper.make_node("Loop", names, [value.name for value in final], body=body))
        return final

    def finish(self, name: str, outputs: dict[str, tuple[Value, int, Sequence[int | str]]]) -> GraphProto:
        """`outputs` holds each one's value, type and shape."""
        self.nodes += [
            helper.make_node("Identity", [value.name], [key]) for key, (value, *_) in outputs.items()
        ]
        described = [helper.make_tensor_value_info(key, *about) for key, (_, *about) in outputs.items()]  # type: ignore[arg-type]
        return helper.make_graph(self.nodes, name, self.inputs, described, self.constants)

    def _new(self, kind: str) -> Value:
        return Value(self, f"{kind}_{next(self._numbers)}")

    def _name(self, value: Any) -> str:
        if isinstance(value, Value):
            return value.name
        array = np.asarray(value)
        array = array.astype({"f": np.float64, "b": np.bool_}.get(array.dtype.kind, np.int64))
        self.constants.append(numpy_helper.from_array(array, self._new("constant").name))
        return self.constants[-1].name


def lookup(rows: Sequence[Array], year: Value, position: Value) -> Value:
    """`rows[year][position]`, for rows of any lengths."""
    starts = np.cumsum([0, *map(len, rows[:-1])])
    return (year.pick(starts) + position).pick(np.concatenate(rows))


def search(rows: Sequence[Array], year: Value, values: Value) -> Value:
    """`rows[year].searchsorted(values, side="right")`, by bisection."""
    n_steps = max(map(len, rows)).bit_length()
    padded = [
        np.pad(row.astype(float), (1, 2**n_steps - 1 - len(row)), constant_values=np.inf) for row in rows
    ]
    position, row = values.repeated(0), year.pick(np.array(padded)) if n_steps else None
    for step in reversed(range(n_steps)):
        further = position + 2**step
        position = (further.pick(row) <= values).where(further, position)
    return position
