"""Running a whole module: its preparation of parameters, and its entry."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from stepwell.dialects import relay
from stepwell.dialects.module import entry_of
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import Weights
from stepwell.reference.interpreter import Interpreter


def prepared_params(module: ModuleOp, weights: Weights) -> Iterator[tuple[str, Array]]:
    """The parameters that the module's `relay.prepare` defines, one at a time to save memory."""
    for prepare in module.ops:
        if isinstance(prepare, relay.PrepareOp):
            yield from run_preparation(list(prepare.body.block.ops), weights)


def run_preparation(ops: Sequence[Operation], weights: Weights) -> Iterator[tuple[str, Array]]:
    """The parameters that these ops of `relay.prepare` define."""
    return Interpreter(weights, {}).definitions(ops)


def independent_preparations(module: ModuleOp) -> list[list[Operation]]:
    """The ops of `relay.prepare`, in parts that share only constants, and so can run at once."""
    prepares = (op for op in module.ops if isinstance(op, relay.PrepareOp))
    order = {op: k for k, op in enumerate(op for p in prepares for op in p.body.block.ops)}
    parts, seen = [], set[Operation]()
    for first in order:
        if first in seen or not isinstance(first, relay.DefineParamOp):
            continue
        part, pending = set[Operation](), list[Any]([first])
        while pending:
            if (op := pending.pop()) not in part:
                part.add(op)
                if not isinstance(op, relay.ConstantOp):
                    pending += [operand.owner for operand in op.operands]
                    pending += [use.operation for result in op.results for use in result.uses]
        seen |= part
        parts.append(sorted(part, key=order.__getitem__))
    return parts


def run_module(module: ModuleOp, inputs: Sequence[Array], weights: Weights) -> list[Array]:
    """The results of the module's entry function."""
    return evaluator(module, weights)(inputs)


def evaluator(module: ModuleOp, weights: Weights) -> Callable[[Sequence[Array]], list[Array]]:
    """The module's entry function, with its parameters prepared once for any number of runs."""
    entry, params = entry_of(module), dict(prepared_params(module, weights))
    return lambda inputs: Interpreter(weights, params).call(entry, inputs)
