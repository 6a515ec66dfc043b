"""Converters for RNN, GRU and LSTM.

The product with the input is taken for all steps at once. A loop does the rest, for each direction.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor, concat
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.regions import Pass, loop
from stepwell.frontend.onnx.rows import row_at
from stepwell.support.errors import suggest
from stepwell.support.index import Index

Activation: TypeAlias = Callable[[Tensor], Tensor]


def _softplus(x: Tensor) -> Tensor:
    tail = (-x.apply(relay.AbsOp)).apply(relay.ExpOp)
    return x.apply(relay.ReluOp) + (tail + 1).apply(relay.LogOp)


_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "relu": (lambda x: x.apply(relay.ReluOp), ()),
    "tanh": (lambda x: x.apply(relay.TanhOp), ()),
    "sigmoid": (lambda x: x.apply(relay.SigmoidOp), ()),
    "affine": (lambda x, a, b: x * a + b, (1, 0)),
    "leakyrelu": (lambda x, a: (x < 0).where(x * a, x), (0.01,)),
    "thresholdedrelu": (lambda x, a: (x > a).where(x, 0), (1,)),
    "scaledtanh": (lambda x, a, b: (x * b).apply(relay.TanhOp) * a, (1, 1)),
    "hardsigmoid": (lambda x, a, b: (x * a + b).maximum(0).minimum(1), (0.2, 0.5)),
    "elu": (lambda x, a: (x < 0).where((x.apply(relay.ExpOp) - 1) * a, x), (1,)),
    "softsign": (lambda x: x / (x.apply(relay.AbsOp) + 1), ()),
    "softplus": (_softplus, ()),
}
"""Each with the defaults of the alpha and beta that it takes."""


def _activations(node: Node, defaults: Sequence[str], directions: int) -> Iterator[Activation]:
    names = [name.decode(errors="replace") for name in node.get("activations") or ()]
    names = names or [*defaults] * directions
    if len(names) < len(defaults) * directions:
        node.refuse(f"it needs {len(defaults) * directions} activations, not {len(names)}")
    given = [iter(node.get(f"activation_{name}") or ()) for name in ("alpha", "beta")]
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            node.refuse(f"there is no activation '{name}'" + suggest(name.lower(), _ACTIVATIONS))
        function, usual = _ACTIVATIONS[name.lower()]
        settings = [next(values, default) for values, default in zip(given, usual, strict=False)]
        yield functools.partial(lambda x, f, s: f(x, *s), f=function, s=settings)


def _part(tensor: Tensor, start: int, stop: int) -> Tensor:
    return tensor.slice({tensor.rank - 1: range(start, stop)})


def _times(x: Tensor, weights: Tensor) -> Tensor:
    return x.apply(relay.MatmulOp, weights.transpose([1, 0]))


class _Direction(NamedTuple):
    node: Node
    hidden: int
    recurrence: Tensor
    bias: Tensor | None
    """That of the recurrence, unless it was added to the input's."""
    peepholes: Tensor | None
    activations: Sequence[Activation]

    def gate(self, tensor: Tensor, number: int, count: int = 1) -> Tensor:
        return _part(tensor, number * self.hidden, (number + count) * self.hidden)

    def activate(self, which: int, x: Tensor) -> Tensor:
        if (clip := self.node.get("clip")) is not None:
            x = x.maximum(-clip).minimum(clip)
        return self.activations[which](x)


def _rnn_step(d: _Direction, x: Tensor, h: Tensor) -> list[Tensor]:
    return [d.activate(0, _times(h, d.recurrence) + x)]


def _gru_step(d: _Direction, x: Tensor, h: Tensor) -> list[Tensor]:
    if d.node.get("linear_before_reset"):
        own = _times(h, d.recurrence)
        own = own if d.bias is None else own + d.bias
        update, reset = (d.activate(0, d.gate(own, k) + d.gate(x, k)) for k in (0, 1))
        recalled = reset * d.gate(own, 2)
    else:
        rows = [
            d.recurrence.slice({0: range(a * d.hidden, b * d.hidden)}) for a, b in ((0, 2), (2, 3))
        ]
        gates = d.activate(0, _times(h, rows[0]) + d.gate(x, 0, 2))
        update, recalled = d.gate(gates, 0), _times(d.gate(gates, 1) * h, rows[1])
    candidate = d.activate(1, recalled + d.gate(x, 2))
    return [(update.like(1) - update) * candidate + update * h]


def _lstm_step(d: _Direction, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
    sums = _times(h, d.recurrence) + x

    def gate(number: int, cell: Tensor) -> Tensor:
        total = d.gate(sums, number)
        if d.peepholes is not None:
            total += d.gate(d.peepholes, number) * cell
        return d.activate(0, total)

    admit = gate(0, c)
    forget = admit.like(1) - admit if d.node.get("input_forget") else gate(2, c)
    c = forget * c + admit * d.activate(1, d.gate(sums, 3))
    return [gate(1, c) * d.activations[2](c), c]


_KINDS: dict[str, tuple[int, tuple[str, ...], Callable[..., list[Tensor]]]] = {
    "RNN": (1, ("tanh",), _rnn_step),
    "GRU": (3, ("sigmoid", "tanh"), _gru_step),
    "LSTM": (4, ("sigmoid", "tanh", "tanh"), _lstm_step),
}
"""Each one's number of gates, its usual activations, and its step."""


def _checked_lengths(lengths: Tensor, steps: Index) -> Tensor:
    """A column of them. Looking each up in a range fails the run unless it is from 0 to `steps`."""
    lengths = lengths.astype(np.int64)
    beyond = (lengths < 0).where(lengths.like(steps + 1), lengths)
    found = lengths.iota(steps + 1).apply(relay.TakeOp, beyond, 0, checked=True)
    return found.reshape((*found.shape, 1))


def _run(
    direction: _Direction,
    products: Tensor,
    initial: Sequence[Tensor],
    lengths: Tensor | None,
    backwards: bool,
) -> list[Tensor]:
    """Every step's output, and then the last states."""
    node, steps = direction.node, products.shape[0]

    def body(counter: Tensor, states: Sequence[Tensor]) -> Pass:
        time = counter.like(steps - 1) - counter if backwards else counter
        new = _KINDS[node.op_type][2](direction, row_at(products, time), *states)
        if lengths is None:
            return Pass(new, new[:1])
        active = time < lengths
        return Pass(list(map(active.where, new, states)), [active.where(new[0], 0)])

    finals, (outputs,) = loop(node.scope, steps, None, initial, body)
    if lengths is not None:
        finals = [(lengths > 0).where(state, 0) for state in finals]
    return [outputs.flip(0) if backwards else outputs, *finals]


def _require_shapes(node: Node, **wanted: tuple[Tensor | None, Sequence[Index]]) -> None:
    for name, (tensor, shape) in wanted.items():
        if tensor is not None and tensor.shape != tuple(shape):
            found = format_shape(tensor.shape)
            node.refuse(f"{name} must have shape {format_shape(shape)}, not {found}")


def _stacked(tensors: Sequence[Tensor], axis: int) -> Tensor:
    parts = [t.reshape((*t.shape[:axis], 1, *t.shape[axis:])) for t in tensors]
    return parts[0] if len(parts) == 1 else concat(parts, axis)


@converts(*_KINDS)
def _recurrent(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    p: Tensor | None = None,
) -> list[Tensor]:
    (gates, usual, _), batch_first = _KINDS[node.op_type], node.get("layout")
    way = node.choice("direction", ("forward", "reverse", "bidirectional"))
    count, hidden = 1 + (way == "bidirectional"), node.get("hidden_size", r.dims[-1])
    if batch_first:
        x, h, c = x.transpose([1, 0, 2]), h and h.transpose([1, 0, 2]), c and c.transpose([1, 0, 2])
    (steps, batch, width), size = x.shape, gates * hidden
    h, c = (None if state is None else with_sizes(node, state, {1: batch}) for state in (h, c))
    lengths = None if lengths is None else with_sizes(node, lengths, {0: batch})
    _require_shapes(
        node,
        W=(w, [count, size, width]),
        R=(r, [count, size, hidden]),
        B=(b, [count, 2 * size]),
        sequence_lens=(lengths, [batch]),
        initial_h=(h, [count, batch, hidden]),
        initial_c=(c, [count, batch, hidden]),
        P=(p, [count, 3 * hidden]),
    )
    lengths = lengths and _checked_lengths(lengths, steps)
    activations, results = list(_activations(node, usual, count)), []
    zeros = x.constant(0).broadcast_to((batch, hidden))
    for k in range(count):
        products, bias = _times(x.reshape((steps * batch, width)), _own(w, k)), None
        if b is not None:
            first, bias = _part(_own(b, k), 0, size), _part(_own(b, k), size, 2 * size)
            if not node.get("linear_before_reset"):
                first, bias = first + bias, None
            products += first
        products, own = products.reshape((steps, batch, size)), activations[k * len(usual) :]
        direction = _Direction(node, hidden, _own(r, k), bias, p and _own(p, k), own)
        states = [zeros if s is None else _own(s, k) for s in (h, c)[: 1 + (gates == 4)]]
        results.append(_run(direction, products, states, lengths, k == 1 or way == "reverse"))
    outputs, *finals = zip(*results, strict=True)
    if batch_first:
        return [_stacked(outputs, 2).transpose([1, 0, 2, 3]), *(_stacked(s, 1) for s in finals)]
    return [_stacked(outputs, 1), *(_stacked(states, 0) for states in finals)]


def _own(tensor: Tensor, direction: int) -> Tensor:
    return tensor.slice({0: range(direction, direction + 1)}).reshape(tensor.shape[1:])
