"""The steps at which threads part, wait for each other, or exchange values."""

from collections.abc import Sequence

import numpy as np

from stepwell.dialects import tir
from stepwell.dialects.types import Array
from stepwell.simulator.gpu.accesses import Port, as_array
from stepwell.simulator.gpu.batch import Batch, Fault, Step, first_where, merged
from stepwell.simulator.gpu.indices import Slots
from stepwell.simulator.gpu.values import choose_poison


def _run_where(batch: Batch, holds: Array, step: Step) -> bool:
    """Run it in the active threads for which this holds. False if none of them finished it."""
    if not (chosen := batch.among_active(holds)).any():
        return False
    if batch.among_active(~holds).any():
        return batch.run_only(chosen, step)
    step(batch)
    return True


def loop_step(slots: Slots, op: tir.ForOp, body: Step) -> Step:
    counter, variables = slots[op.counter], [slots[value] for value in op.variables]
    first, count = slots.index(op.indices[0]), slots.index(op.indices[1] - op.indices[0])

    def step(batch: Batch) -> None:
        batch.require_written(merged(batch.poisons[k] for k in variables), "bounds a loop by")
        begin, counts, done = first(batch), count(batch), 0
        while (going := counts > done) is not False:
            batch.values[counter], done = begin + done, done + 1
            if isinstance(going, bool):
                body(batch)
            elif not _run_where(batch, going, body):
                return

    return step


def while_step(slots: Slots, op: tir.WhileOp, body: Step) -> Step:
    flag = Port(slots, op.flag, np.dtype(bool))

    def step(batch: Batch) -> None:
        going = np.ones((1, 1, 1), bool)

        def test(batch: Batch) -> None:
            nonlocal going
            holds, poison = flag.load(batch, as_array(0), batch.active)
            batch.require_written(poison, "branches on")
            going = going & holds

        while _run_where(batch, going, test) and _run_where(batch, going, body):
            pass

    return step


def branch_step(slots: Slots, op: tir.IfOp, arms: Sequence[Step]) -> Step:
    condition, results = slots[op.condition], [slots[result] for result in op.results]
    ends = [region.block.last_op for region in op.regions]
    yielded = [[slots[v] for v in end.operands] if end and results else [] for end in ends]
    has_else = ends[1] is not None

    def step(batch: Batch) -> None:
        holds, values, poisons = batch.values[condition], batch.values, batch.poisons
        batch.require_written(poisons[condition], "branches on")
        ran_then = _run_where(batch, holds, arms[0])
        ran_else = has_else and _run_where(batch, ~holds, arms[1])
        for result, if_true, if_false in zip(results, *yielded, strict=True):
            if ran_then and ran_else:
                values[result] = np.where(holds, values[if_true], values[if_false])
                poisons[result] = choose_poison(holds, poisons[if_true], poisons[if_false])
            else:
                only = if_true if ran_then else if_false
                values[result], poisons[result] = values[only], poisons[only]

    return step


def check_step(slots: Slots, op: tir.CheckOp) -> Step:
    condition = slots[op.condition]

    def step(batch: Batch) -> None:
        batch.require_written(batch.poisons[condition], "checks")
        if batch.launch.failure is None and batch.among_active(~batch.values[condition]).any():
            batch.launch.failure = op.message.data
        if op.stop is not None and batch.launch.failure is not None:
            batch.stop()

    return step


def barrier_step(shared: Sequence[int]) -> Step:
    """`shared` has the slots of the kernel's shared buffers."""

    def step(batch: Batch) -> None:
        arrived = batch.among_active(np.ones((1, 1, 1), bool))
        blocks = arrived.any(axis=1, keepdims=True)
        excused = arrived if batch.returned is None else arrived | batch.returned
        if (missing := blocks & ~excused).any():
            absent = first_where(missing)
            present = int(arrived[0, :, absent[2] % arrived.shape[2]].argmax())
            raise Fault(
                f"{batch.name_thread((0, present, absent[2]))} waits at a barrier that "
                f"{batch.name_thread(absent)} does not reach"
            )
        if not blocks.all():
            batch.epochs = batch.epochs + blocks
            return
        batch.epochs = batch.epochs + 1
        for slot in shared:
            if batch.values[slot] is not None:
                batch.values[slot].memory.forget_accesses()

    return step


def shuffle_step(slots: Slots, op: tir.ShuffleOp, threads: int, warp_size: int) -> Step:
    if op.bits.data >= warp_size:
        raise Fault(f"reaches beyond its warp of {warp_size} threads")
    source, result = slots[op.value], slots[op.result]
    partners = np.arange(threads) ^ op.bits.data
    exists = (partners < threads).reshape(1, -1, 1)

    def exchanged(array: Array) -> Array:
        return array if array.shape[1] == 1 else array.take(partners, axis=1, mode="clip")

    def step(batch: Batch) -> None:
        met = exists if batch.active is None else exists & exchanged(batch.active)
        if (alone := batch.among_active(~met)).any():
            position = first_where(alone)
            if (partner := int(partners[position[1]])) >= threads:
                other = f"thread number {partner}, and a block has only {threads}"
            else:
                other = f"{batch.name_thread((0, partner, position[2]))}, which does not reach it"
            raise Fault(f"{batch.name_thread(position)} waits at a shuffle for {other}")
        poison = batch.poisons[source]
        batch.values[result] = exchanged(batch.array(source))
        batch.poisons[result] = None if poison is None else exchanged(poison)

    return step
