"""Running Relay ops and functions on NumPy arrays."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.module import entry_of
from stepwell.dialects.types import Array, format_shape
from stepwell.support.errors import IRError, ModelError
from stepwell.support.index import Index

Weights: TypeAlias = Mapping[str, Array]
Meaning = TypeVar("Meaning", bound=Callable[..., Any])

MEANINGS: dict[type[relay.RelayOp], Callable[..., Any]] = {}


def meaning(*op_types: type[relay.RelayOp]) -> Callable[[Meaning], Meaning]:
    """Register `function(op, *operand_arrays)` as what these ops compute."""

    def register(function: Meaning) -> Meaning:
        MEANINGS.update(dict.fromkeys(op_types, function))
        return function

    return register


@meaning(relay.ConstantOp)
def _constant(op: relay.ConstantOp) -> Array:
    return op.array


def evaluate_op(op: relay.RelayOp, operands: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        result = np.asarray(MEANINGS[type(op)](op, *operands)).astype(op.type.dtype, copy=False)
    assert result.shape == op.type.shape, f"{op.name} gave {result.shape} for {op.type}"
    return result


def read_weight(op: relay.WeightOp, weights: Weights) -> Array:
    if op.key.data not in weights:
        raise ModelError(f"{describe(op)}: there is no weight named {op.key}")
    array = weights[op.key.data]
    if (array.shape, array.dtype) != (op.type.shape, op.type.dtype):
        raise ModelError(
            f"weight {op.key} is {array.dtype} {format_shape(array.shape)}, "
            f"but the model needs {op.type.dtype} {format_shape(op.type.shape)}"
        )
    return array


def prepared_params(module: ModuleOp, weights: Weights) -> Iterator[tuple[str, Array]]:
    """The parameters that the module's `relay.prepare` defines, one at a time to save memory."""
    for prepare in module.ops:
        if isinstance(prepare, relay.PrepareOp):
            yield from run_preparation(list(prepare.body.block.ops), weights)


def run_preparation(ops: Sequence[Operation], weights: Weights) -> Iterator[tuple[str, Array]]:
    """The parameters that these ops of `relay.prepare` define."""
    for op, arrays in _run_ops(ops, {}, {}, weights, {}):
        if isinstance(op, relay.DefineParamOp):
            yield op.key.data, arrays[0]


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
    return lambda inputs: _call(entry, inputs, weights, params)


def _call(
    function: func.FuncOp, arguments: Sequence[Array], weights: Weights, params: Weights
) -> list[Array]:
    block = function.body.block
    given = [relay.TensorType(array.shape, array.dtype) for array in arguments]
    symbols = relay.bind_symbols(block.arg_types, given)
    arrays: dict[SSAValue, Array] = dict(zip(block.args, arguments, strict=True))
    ((_, results),) = _run_ops(list(block.ops), arrays, symbols, weights, params)
    return results


def _run_ops(
    ops: Sequence[Operation],
    arrays: dict[SSAValue, Array],
    symbols: Mapping[str, Index],
    weights: Weights,
    params: Weights,
) -> Iterator[tuple[Operation, list[Array]]]:
    """Yield each op that hands values out of its block, with those values."""
    uses_left = Counter(operand for op in ops for operand in op.operands)
    for op in ops:
        operands = [arrays[operand] for operand in op.operands]
        results = []
        if isinstance(op, func.ReturnOp | relay.DefineParamOp):
            yield op, operands
        elif isinstance(op, relay.CallOp):
            results = _call(op.function, operands, weights, params)
        elif isinstance(op, relay.JoinOp):
            results = [np.concatenate(operands, op.axis.data)]
        elif isinstance(op, relay.WeightOp):
            results = [read_weight(op, weights)]
        elif isinstance(op, relay.ParamOp):
            results = [params[op.key.data]]
        elif isinstance(op, relay.RelayOp):
            results = [evaluate_op(_bound(op, symbols) if symbols else op, operands)]
        else:
            raise IRError(f"{describe(op)}: the reference evaluates only Relay")
        arrays.update(zip(op.results, results, strict=True))
        for operand in op.operands:
            uses_left[operand] -= 1
            if not uses_left[operand]:
                del arrays[operand]


def _bound(op: relay.RelayOp, symbols: Mapping[str, Index]) -> relay.RelayOp:
    """A detached copy of `op` with static types."""
    stand_ins = Block(arg_types=[type_.substitute(symbols) for type_ in op.input_types]).args
    return op.with_operands(stand_ins, op.type.substitute(symbols))
