"""Schedules. Each method adds an op to a `te.schedule`, and checks it as far as it can."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from xdsl.dialects import func
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import Rewriter

from stepwell._callers import at_caller, caller_location
from stepwell.dialects import te, tir
from stepwell.dialects.locations import hint_name
from stepwell.dialects.verify import verify_op
from stepwell.lowering.loops import add_stages
from stepwell.lowering.loops.replay import Replayer
from stepwell.support.errors import ScheduleError, suggest
from stepwell.support.files import read_bytes
from stepwell.support.index import Index, substitute, variable, variables_of
from stepwell.te._expr import Key, Operand, as_expr, size_of
from stepwell.te._extern import TensorIntrin
from stepwell.te._tensor import ComputeOp, IterVar, Operation, PlaceholderOp, ScanOp, Tensor

Primitive = TypeVar("Primitive", bound=te.SchedulePrimitive)
_PRAGMAS = ("import_llvm", "auto_unroll_max_step", "unroll_explicit", *te.PragmaOp.KINDS)


def _producers_first(outputs: Sequence[Operation]) -> list[Operation]:
    order: dict[Operation, None] = {}
    pending = list(reversed(outputs))
    while pending:
        if missing := [t.op for t in pending[-1].input_tensors if t.op not in order]:
            pending += reversed(missing)
        else:
            order[pending.pop()] = None
    return list(order)


class Schedule:
    """How to compute some tensors. `s[T]` is the stage of tensor `T`."""

    def __init__(self, outputs: Sequence[Operation]) -> None:
        self.outputs, self._llvm_imports = list(outputs), list[str]()
        self._block, self._schedule = Block(), te.ScheduleOp()
        self._inputs: dict[Tensor, SSAValue] = {}
        self._stages: dict[Operation, Stage] = {}
        self._thread_extents: dict[te.BindOp, Index] = {}
        """Of the thread axes that were declared with one."""
        operations, copies = _producers_first(outputs), dict[SSAValue, SSAValue]()
        states = [t for op in operations if isinstance(op, ScanOp) for t in op.state_placeholder]
        for state in dict.fromkeys(states):
            self._block.add_op(marker := te.StateOp(state._type))
            copies[state._value], marker.result.name_hint = marker.result, state._value.name_hint
        self._states = {state: copies[state._value] for state in states}
        for operation in operations:
            if operation._stage is not None:
                self._block.add_op(operation._stage.clone(copies))
            elif (tensor := operation.output(0)) not in states:
                argument = self._block.insert_arg(tensor._type, len(self._block.args))
                argument.name_hint = tensor._value.name_hint
                self._inputs[tensor] = copies[tensor._value] = argument
        self._block.add_ops([self._schedule, func.ReturnOp()])
        self._function = func.FuncOp("main", (self._block.arg_types, ()), Region(self._block))
        verify_op(self._function)
        for operation in operations:
            if operation._stage is not None:
                self._stages[operation] = Stage(
                    self, operation, te.stage_of_tensor(copies[operation.output(0)._value])
                )

    @property
    def stages(self) -> list[Stage]:
        return sorted(
            set(self._stages.values()), key=lambda stage: list(self._block.ops).index(stage._stage)
        )

    def __getitem__(self, key: Tensor | Operation) -> Stage:
        operation = key.op if isinstance(key, Tensor) else key
        with at_caller("schedule", ScheduleError):
            if isinstance(operation, PlaceholderOp):
                raise ScheduleError(
                    f"{operation.name} is an input, so it has no loops; schedule its cache_read"
                )
            if operation not in self._stages:
                raise ScheduleError(
                    f"{key!r} is not part of this schedule; pass its op to create_schedule"
                )
        return self._stages[operation]

    def _value(self, tensor: Tensor) -> SSAValue:
        if (given := self._inputs.get(tensor) or self._states.get(tensor)) is not None:
            return given
        if not isinstance(tensor, Tensor) or tensor.op not in self._stages:
            raise ScheduleError(f"{tensor!r} is not a tensor of this schedule")
        return self[tensor]._stage.results[tensor.value_index]

    def _add(self, op: Primitive) -> Primitive:
        """Append a primitive, or leave the schedule as it was and say why not."""
        op.location = caller_location()
        self._schedule.body.block.add_op(op)
        with self._undone_on_error(op):
            verify_op(op, nested=False)
            Replayer(self._block)
        return op

    @contextmanager
    def _undone_on_error(self, op: te.SchedulePrimitive) -> Iterator[None]:
        try:
            yield
        except ScheduleError:
            Rewriter.erase_op(op)
            raise

    def _wrap(self, stage: te.ComputeOp, name: str, scope: str | None = None) -> Any:
        """The tensors of a stage that a primitive made."""
        operation = ComputeOp(name, stage.results, self._tensors_read(stage))
        self._stages[operation] = Stage(self, operation, stage)
        if scope is not None:
            self[operation].set_scope(scope)
        return operation._outputs

    def _tensors_read(self, stage: te.StageOp) -> list[Tensor]:
        known = [
            *self._inputs,
            *self._states,
            *(t for op in reversed(self._stages) for t in op._outputs),
        ]
        tensors = {self._value(tensor): tensor for tensor in known}
        return [
            tensors[v] for v in dict.fromkeys(read.tensor for read in stage.reads) if v in tensors
        ]

    def _check_scope(self, scope: str) -> None:
        if scope not in tir.SCOPES:
            raise ScheduleError(f"there is no scope '{scope}'" + suggest(scope, tir.SCOPES))

    def cache_read(self, tensor: Tensor, scope: str, readers: Any) -> Any:
        """A copy of `tensor`, which `readers` read in its place."""
        with at_caller("cache_read", ScheduleError):
            self._check_scope(scope)
            listed = readers if isinstance(readers, tuple | list) else [readers]
            op = self._add(
                te.CacheReadOp(self._value(tensor), *(self[r]._stage.results[0] for r in listed))
            )
            cache = self._wrap(add_stages.cache_read(op), f"{tensor.name}.{scope}", scope)[0]
            for reader in dict.fromkeys(map(self.__getitem__, listed)):
                # The user's own operation may be in other schedules too, so it stays as it is.
                reader.op = copy.copy(reader.op)
                reader.op.input_tensors = self._tensors_read(reader._stage)
                self._stages[reader.op] = reader
        return cache

    def cache_write(self, tensor: Any, scope: str) -> Any:
        """A new tensor that does the work of `tensor`, whose own stage then only copies it."""
        several = isinstance(tensor, tuple | list)
        with at_caller("cache_write", ScheduleError):
            self._check_scope(scope)
            stage = self[tensor[0] if several else tensor]
            cache, old = stage._stage, stage.op
            with self._undone_on_error(op := self._add(te.CacheWriteOp(cache.results[0]))):
                final = add_stages.cache_write(op)
            assert isinstance(cache, te.ComputeOp)
            outputs = self._wrap(cache, f"{old.name}.{scope}", scope)
            cached = self[outputs[0]]
            cached.op.reduce_axis = old.reduce_axis
            cached._loops |= {
                axis: loop for axis, loop in stage._loops.items() if te.is_reduced(loop)
            }
            kept = {
                a: loop
                for a, loop in stage._loops.items()
                if not te.is_reduced(loop) and a not in old.axis
            }
            stage._become(final, old.axis, outputs)
            stage._loops |= kept
        return outputs if several else outputs[tensor.value_index]

    def rfactor(self, tensor: Tensor, axis: IterVar, factor_axis: int = 0) -> Any:
        """Partial results, one for each value of the reduced loop `axis`, to reduce in turn."""
        with at_caller("rfactor", ScheduleError):
            stage = self[tensor]
            position = factor_axis + (len(stage.op.axis) + 1) * (factor_axis < 0)
            with self._undone_on_error(
                op := self._add(te.RfactorOp(stage._loop(axis), axis=position))
            ):
                partial, final = add_stages.rfactor(op)
            stage._stage = final
            outputs = self._wrap(partial, f"{stage.op.name}.rf")
            stage._become(final, stage.op.axis, outputs)
        return outputs[0] if len(outputs) == 1 else outputs


class Stage:
    """The loops of one operation. `op` is that operation, as `cache_write` or `rfactor` left it."""

    def __init__(self, schedule: Schedule, op: Operation, stage: te.StageOp) -> None:
        self._schedule, self.origin_op = schedule, op
        self._adopt(op, stage)

    def __repr__(self) -> str:
        return f"Stage({self.op.name})"

    def _adopt(self, op: Operation, stage: te.StageOp) -> None:
        self.op, self._stage = op, stage
        existing = [
            u.operation for u in stage.results[0].uses if isinstance(u.operation, te.AxesOp)
        ]
        axes = existing[0] if existing else te.AxesOp(stage.results[0])
        if not existing:
            self._schedule._schedule.body.block.add_op(axes)
        self._loops: dict[IterVar, SSAValue] = dict(
            zip(op.axis + op.reduce_axis, axes.results, strict=True)
        )
        for axis, loop in self._loops.items():
            hint_name(loop, axis.name)

    def _become(self, stage: te.ComputeOp, axes: list[IterVar], inputs: Sequence[Tensor]) -> None:
        op = ComputeOp(self.op.name, stage.results, inputs, tag=self.op.tag)
        op.axis = axes
        self._schedule._stages[op] = self
        self._adopt(op, stage)

    @property
    def leaf_iter_vars(self) -> list[IterVar]:
        """The loops as they are now, outermost first."""
        replayer = Replayer(self._schedule._block)
        by_loop = {
            replayer.loops[handle]: axis
            for axis, handle in self._loops.items()
            if not axis.thread_tag
        }
        return [by_loop[loop] for loop in replayer.stages[self._stage].loops]

    def _loop(self, axis: IterVar) -> SSAValue:
        if not isinstance(axis, IterVar) or axis not in self._loops:
            owners = [
                s.op.name
                for s in self._schedule.stages
                if isinstance(axis, IterVar) and axis in s._loops
            ]
            raise ScheduleError(
                f"{axis!r} is not a loop of {self.op.name}"
                + "".join(f", but of {name}" for name in owners[:1])
                + f"; the loops of {self.op.name} are {self.leaf_iter_vars}"
            )
        return self._loops[axis]

    def _new_loops(self, op: te.SchedulePrimitive, *names: str) -> list[IterVar]:
        for name, handle in zip(names, op.results, strict=True):
            hint_name(handle, name)
        axes = [IterVar(name) for name in names]
        self._loops.update(zip(axes, self._schedule._add(op).results, strict=True))
        return axes

    def _on_loop(
        self, kind: type[te.SchedulePrimitive], /, axis: IterVar, *before: SSAValue, **settings: Any
    ) -> None:
        with at_caller(kind.name, ScheduleError):
            self._schedule._add(kind(*before, self._loop(axis), **settings))

    def split(
        self, parent: IterVar, factor: Operand = None, nparts: Operand = None
    ) -> tuple[IterVar, IterVar]:
        """Two loops: the inner has `factor` iterations, or the outer has `nparts`."""
        with at_caller("te.split", ScheduleError):
            if (factor is None) == (nparts is None):
                raise ScheduleError("give either factor or nparts")
            if not isinstance(count := size_of(nparts if factor is None else factor), int):
                raise ScheduleError(f"{parent} of {self.op.name} can be split only by a constant")
            op = te.SplitOp(self._loop(parent), count, factor is None)
            outer, inner = self._new_loops(op, f"{parent.name}.outer", f"{parent.name}.inner")
        return outer, inner

    def fuse(self, *args: IterVar) -> IterVar:
        """One loop from adjacent ones."""
        with at_caller("te.fuse", ScheduleError):
            if not args:
                raise ScheduleError(f"give one or more loops of {self.op.name}")
            op = te.FuseOp(*map(self._loop, args))
            return self._new_loops(op, ".".join([*(axis.name for axis in args), "fused"]))[0]

    def reorder(self, *args: IterVar) -> None:
        with at_caller("te.reorder", ScheduleError):
            self._schedule._add(te.ReorderOp(*map(self._loop, args)))

    def tile(
        self, x_parent: IterVar, y_parent: IterVar, x_factor: Operand, y_factor: Operand
    ) -> tuple[IterVar, ...]:
        """Returns the two outer loops, then the two inner ones."""
        with at_caller("tile", ScheduleError):
            # The second split must not fail after the first has changed the schedule.
            self._loop(y_parent)
            if x_parent is y_parent or not any(y_parent is x for x in self.leaf_iter_vars):
                raise ScheduleError(
                    f"{y_parent} must be another of the loops {self.leaf_iter_vars}"
                )
            if not isinstance(count := size_of(y_factor), int) or count < 1:
                raise ScheduleError(f"a factor must be a constant of at least 1, not {y_factor}")
        (x_outer, x_inner), (y_outer, y_inner) = (
            self.split(x_parent, x_factor),
            self.split(y_parent, y_factor),
        )
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    def parallel(self, var: IterVar) -> None:
        self._on_loop(te.ParallelOp, var)

    def vectorize(self, var: IterVar) -> None:
        self._on_loop(te.VectorizeOp, var)

    def unroll(self, var: IterVar) -> None:
        self._on_loop(te.UnrollOp, var)

    def bind(self, ivar: IterVar, thread_ivar: IterVar) -> None:
        """Spread a loop over a GPU's blocks, threads or "vthread", or over VTA's "cthread"."""
        with at_caller("te.bind", ScheduleError):
            if not isinstance(thread_ivar, IterVar):
                raise ScheduleError(f"expected a te.thread_axis, not {thread_ivar!r}")
            if thread_ivar._start != 0:
                raise ScheduleError(f"{thread_ivar.name} must start at 0, not {thread_ivar._start}")
            op = self._schedule._add(te.BindOp(self._loop(ivar), thread=thread_ivar.thread_tag))
        if thread_ivar._extent is not None:
            self._schedule._thread_extents[op] = thread_ivar._extent
        self._loops[thread_ivar] = self._loops[ivar]

    def prefetch(self, tensor: Tensor, var: IterVar, offset: int) -> None:
        """In each iteration of `var`, prefetch the part of `tensor` that a later one reads."""
        self._on_loop(te.PrefetchOp, var, self._schedule._value(tensor), offset=int(offset))

    def tensorize(self, var: IterVar, tensor_intrin: TensorIntrin) -> None:
        """Replace `var` and the loops inside it. The match is checked when lowering.

        A later intrinsic for the same loop takes the place of an earlier one.
        """
        with at_caller("te.tensorize", ScheduleError):
            if not isinstance(tensor_intrin, TensorIntrin):
                raise ScheduleError(
                    f"expected te.decl_tensor_intrin's result, not {tensor_intrin!r}"
                )
            loop, intrinsic = self._loop(var), self._schedule._add(tensor_intrin._op.clone())
            hint_name(intrinsic.result, tensor_intrin.name)
            earlier = [u.operation for u in loop.uses if isinstance(u.operation, te.TensorizeOp)]
            unused = [op.operands[1].owner for op in earlier]
            with self._schedule._undone_on_error(intrinsic):
                self._schedule._add(te.TensorizeOp(loop, intrinsic.result))
            for op in (*earlier, *unused):
                assert isinstance(op, te.SchedulePrimitive)
                Rewriter.erase_op(op)

    def pragma(self, var: IterVar, pragma_type: str, pragma_value: Any = None) -> None:
        """Pragma "import_llvm" links LLVM text or an .ll file; "auto_unroll_max_step" unrolls.

        For VTA, "dma_copy" and "alu" say what the stage must become.
        """
        with at_caller("pragma", ScheduleError):
            self._loop(var)
            if pragma_type not in _PRAGMAS:
                raise ScheduleError(
                    f"pragma '{pragma_type}' is not supported" + suggest(pragma_type, _PRAGMAS)
                )
            if pragma_type in te.PragmaOp.KINDS:
                self._on_loop(te.PragmaOp, var, kind=pragma_type)
            elif pragma_value is None and pragma_type != "unroll_explicit":
                raise ScheduleError(f"pragma '{pragma_type}' needs a value")
            elif pragma_type == "auto_unroll_max_step":
                self._on_loop(te.AutoUnrollOp, var, steps=int(pragma_value))
            elif pragma_type == "import_llvm":
                text = str(pragma_value)
                text = read_bytes(text).decode() if text.endswith(".ll") else text
                self._schedule._llvm_imports += [text] * (text not in self._schedule._llvm_imports)

    def _replace(self, kind: type[te.SchedulePrimitive], new: te.SchedulePrimitive | None) -> None:
        """A later placement or scope takes the place of an earlier one."""
        earlier = [
            u.operation
            for u in self._stage.results[0].uses
            if isinstance(u.operation, kind) and u.operation is not new
        ]
        operands = [op.operands[:] for op in earlier]
        for op in earlier:
            op.operands = []
            self._schedule._schedule.body.block.detach_op(op)
        try:
            if new is not None:
                self._schedule._add(new)
        except ScheduleError:
            for op, values in zip(earlier, operands, strict=True):
                op.operands = values
                self._schedule._schedule.body.block.add_op(op)
            raise

    def compute_at(self, parent: Stage, scope: IterVar) -> None:
        """In each iteration of the loop `scope` of `parent`, compute what that iteration needs."""
        with at_caller("te.compute_at", ScheduleError):
            if not isinstance(parent, Stage):
                raise ScheduleError(f"the parent must be a stage, such as s[C], not {parent!r}")
            if parent._schedule is not self._schedule:
                raise ScheduleError(f"{parent.op.name}'s stage belongs to another schedule")
            self._replace(
                te.PlacementOp, te.ComputeAtOp(self._stage.results[0], parent._loop(scope))
            )

    def compute_inline(self) -> None:
        self._replace(te.PlacementOp, te.ComputeInlineOp(self._stage.results[0]))

    def compute_root(self) -> None:
        self._replace(te.PlacementOp, None)

    def set_scope(self, scope: str) -> None:
        self._replace(te.SetScopeOp, te.SetScopeOp(self._stage.results[0], scope=scope))

    def double_buffer(self) -> None:
        """On VTA or a GPU, fetch the stage's next tile while the last is in use."""
        self._replace(te.DoubleBufferOp, te.DoubleBufferOp(self._stage.results[0]))

    def storage_align(self, axis: IterVar, factor: int, offset: int) -> None:
        """Pad the stage's memory, so that the stride of `axis` is `offset` modulo `factor`."""
        with at_caller("te.storage_align", ScheduleError):
            positions = [k for k, own in enumerate(self.op.axis) if own is axis]
            if not positions:
                raise ScheduleError(f"{axis!r} is not one of the axes {self.op.axis}")
            settings = {"axis": positions[0], "factor": int(factor), "offset": int(offset)}
            self._schedule._add(te.StorageAlignOp(self._stage.results[0], **settings))

    def set_store_predicate(self, predicate: Operand) -> None:
        """Compute and store only the elements where comparisons of this stage's loops hold."""
        with at_caller("set_store_predicate", ScheduleError):
            if (conditions := as_expr(predicate)._conditions) is None:
                raise ScheduleError(f"{predicate} must be comparisons of loops, joined by te.all")
            loops = {axis._key: variable(handle) for axis, handle in self._loops.items()}
            for key in variables_of(*conditions):
                if isinstance(key, Key) and key not in loops:
                    raise ScheduleError(f"{key} is not a loop of {self.op.name}, nor bound to one")
            # After a reduction across threads, the first is the one that stores anyway.
            crossing = {
                handle: 0
                for axis, handle in self._loops.items()
                if axis.thread_tag and te.is_reduced(handle)
            }
            conditions = [substitute(substitute(c, loops), crossing) for c in conditions]
            if any(isinstance(c, int) and c < 0 for c in conditions) and crossing:
                raise ScheduleError(f"{predicate} must hold for thread 0, which stores the result")
            self._schedule._add(te.StorePredicateOp(self._stage.results[0], conditions))


def create_schedule(ops: Any) -> Schedule:
    """The plain schedule of these operations and of all that they depend on."""
    listed = [
        op.op if isinstance(op, Tensor) else op
        for op in (ops if isinstance(ops, tuple | list) else [ops])
    ]
    if not listed or not all(isinstance(op, Operation) for op in listed):
        raise ScheduleError(f"create_schedule takes operations, such as C.op, not {ops!r}")
    return Schedule(listed)
