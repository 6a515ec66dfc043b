"""Converters for If, Loop and Scan."""

import functools
from collections.abc import Sequence

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.regions import Pass, RankError, branch, loop
from stepwell.frontend.onnx.rows import from_first_axis, row_at, to_first_axis
from stepwell.frontend.onnx.size_arithmetic import depends_on_data
from stepwell.support.index import Index, maximum
from stepwell.support.limits import MAX_SYMBOL


def _scalar(node: Node, tensor: Tensor, role: str, dtype: str) -> Tensor:
    if tensor.type.size != 1 or tensor.dtype != dtype:
        node.refuse(f"{role} must be one {dtype}, not {tensor.dtype} {format_shape(tensor.shape)}")
    return tensor.reshape(())


def _as_size(node: Node, scalar: Tensor) -> Index | None:
    """Its value in terms of symbols, unless it depends on data."""
    (size,) = node.scope.values.known_sizes.elements_of(scalar.value)
    return None if depends_on_data(size) else node.simplify(size)


@converts("If")
def _if(node: Node, condition: Tensor) -> list[Tensor]:
    node.ignore(*(arms := ("then_branch", "else_branch")))
    condition, scope = _scalar(node, condition, "the condition", "bool"), node.scope
    # Exporters branch on shapes, and the branch that is not taken may not even fit them.
    if isinstance(known := _as_size(node, condition), int):
        return scope.import_graph(arms[not known], ())
    try:
        return branch(
            scope, condition, [functools.partial(scope.import_graph, a, ()) for a in arms]
        )
    except RankError:
        if (assumed := scope.values.assumed(condition.value)) is None:
            raise
        return scope.import_graph(arms[not assumed], ())  # it decides shapes, so it is a setting


def _limit(node: Node, trips: Tensor) -> Index | None:
    """None if only a comparison in each pass can tell."""
    if (size := _as_size(node, trips)) is None or node.proves(size - MAX_SYMBOL - 1):
        return None
    return node.simplify(maximum(size, 0))


@converts("Loop")
def _loop(
    node: Node, trips: Tensor | None = None, start: Tensor | None = None, *initial: Tensor
) -> list[Tensor]:
    scope, true = node.scope, node.constant(np.array(True))
    # As in ONNX Runtime, a body may declare its counter or its condition as a vector of one.
    ranks = [len(info.type.tensor_type.shape.dim) for info in node.get("body").input]
    if trips is None and start is None:
        node.refuse("it has neither a trip count nor a condition, so it would never end")
    trips = None if trips is None else _scalar(node, trips, "the trip count", "int64")
    start = None if start is None else _scalar(node, start, "the condition", "bool")
    limit = None if trips is None else _limit(node, trips)
    compared = trips if limit is None else None
    condition = start
    if compared is not None:
        condition = _both(start, compared > 0)

    def body(counter: Tensor, carried: Sequence[Tensor]) -> Pass:
        pairs = zip((counter, true), ranks, strict=False)
        firsts = [tensor.reshape([1] * min(rank, 1)) for tensor, rank in pairs]
        again, *outputs = scope.import_graph("body", [*firsts, *carried])
        if len(outputs) < len(carried):
            node.refuse(f"its body must give a condition and {len(carried)} carried values")
        tests = None if start is None else _scalar(node, again, "its body's condition", "bool")
        if compared is not None:
            tests = _both(tests, counter + 1 < compared)
        return Pass(outputs[: len(carried)], outputs[len(carried) :], tests)

    finals, stacks = loop(scope, limit, condition, initial, body)
    return [*finals, *stacks]


def _both(first: Tensor | None, second: Tensor) -> Tensor:
    return second if first is None else second.apply(relay.LogicalAndOp, first)


def _scan(
    node: Node, initial: Sequence[Tensor], scanned: Sequence[Tensor], backwards: Sequence[int]
) -> tuple[list[Tensor], list[Tensor]]:
    """Over the first axis."""
    length = scanned[0].shape[0]
    scanned = [with_sizes(node, tensor, {0: length}) for tensor in scanned]
    if any(tensor.shape[0] != length for tensor in scanned):
        lengths = format_shape(tensor.shape[0] for tensor in scanned)
        node.refuse(f"the inputs to scan must be equally long, not {lengths}")
    inputs = [x.flip(0) if back else x for x, back in zip(scanned, backwards, strict=True)]

    def body(counter: Tensor, carried: Sequence[Tensor]) -> Pass:
        rows = [row_at(tensor, counter) for tensor in inputs]
        outputs = node.scope.import_graph("body", [*carried, *rows])
        return Pass(outputs[: len(carried)], outputs[len(carried) :])

    return loop(node.scope, length, None, initial, body)


def _split(node: Node, inputs: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    node.ignore("body")
    if not 0 < (count := node.get("num_scan_inputs")) <= len(inputs):
        node.refuse(f"num_scan_inputs must be from 1 to {len(inputs)}, not {count}")
    return inputs[:-count], inputs[-count:]


@converts("Scan")
def _scan_batches(node: Node, lengths: Tensor | None, *inputs: Tensor) -> list[Tensor]:
    if lengths is not None:
        node.refuse("sequence_lens is not supported")
    (initial, scanned), backwards = _split(node, inputs), node.get("directions")
    if len({tensor.shape[0] for tensor in inputs}) > 1:
        node.refuse("its inputs must have one batch size")

    def body(counter: Tensor, _: Sequence[Tensor]) -> Pass:
        states, rows = ([row_at(x, counter) for x in group] for group in (initial, scanned))
        finals, stacks = _scan(node, states, rows, backwards or [0] * len(rows))
        return Pass((), [*finals, *stacks])

    return loop(node.scope, inputs[0].shape[0], None, (), body)[1]


@converts("Scan", since=9)
def _scan_axes(node: Node, *inputs: Tensor) -> list[Tensor]:
    initial, scanned = _split(node, inputs)

    def listed(name: str, count: int) -> list[int]:
        return list(node.get(name) or [0] * count)

    axes = zip(scanned, listed("scan_input_axes", len(scanned)), strict=True)
    scanned = [to_first_axis(tensor, node.axis(axis, tensor.rank)) for tensor, axis in axes]
    outputs, stacks = _scan(node, initial, scanned, listed("scan_input_directions", len(scanned)))
    settings = (listed(f"scan_output_{name}", len(stacks)) for name in ("axes", "directions"))
    for stack, axis, backwards in zip(stacks, *settings, strict=True):
        stack = stack.flip(0) if backwards else stack
        outputs.append(from_first_axis(stack, node.axis(axis, stack.rank)))
    return outputs
