"""What binding loops to a GPU's threads means for the stages around and inside them."""

from collections.abc import Iterable, Sequence

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.lowering.loops.replay import Loop, Stage
from stepwell.support.errors import ScheduleError
from stepwell.support.index import variables_of


def _on(axes: Sequence[str], loops: Iterable[Loop]) -> list[Loop]:
    return [loop for loop in loops if loop.axis in axes]


def is_within_block(loop: object) -> bool:
    """Whether the iterations of this loop are threads, real or virtual, of one block."""
    return isinstance(loop, Loop) and loop.axis in (*tir.THREAD_AXES, *tir.VIRTUAL_AXES)


def reduced_across_threads(stage: Stage) -> list[Loop]:
    return [loop for loop in _on(tir.THREAD_AXES, stage.loops) if loop.reduced]


def is_collective(stage: Stage) -> bool:
    """Whether all the threads of a block must reach the stage, since they will wait there."""
    inside = (other for loop in stage.loops for other in loop.attached)
    own = stage.scope == "shared" or bool(reduced_across_threads(stage))
    return own or any(map(is_collective, inside))


def sharing_loops(stage: Stage) -> list[Loop]:
    """The loops around the stage whose iterations all use one copy of it."""
    return list(filter(is_within_block, stage.enclosing_loops())) * (stage.scope == "shared")


def assign_scopes(stages: Sequence[Stage]) -> None:
    """A stage with no scope is as private as its site and its own loops allow."""
    for stage in stages:
        if stage.scope is None and _on(tir.GPU_AXES, around := stage.enclosing_loops()):
            cooperates = any(not loop.reduced for loop in _on(tir.THREAD_AXES, stage.loops))
            stage.scope = "local" if _on(tir.THREAD_AXES, around) and not cooperates else "shared"


def _refusal(loop: Loop, reason: str) -> ScheduleError:
    assert loop.mark is not None
    return ScheduleError(
        f"{describe(loop.mark)}: loop %{loop.name} of {loop.stage.name} cannot be bound to "
        f"{loop.axis}, since {reason}"
    )


def check_bindings(stage: Stage) -> None:
    """Once its bounds are known, refuse what would make threads race or read what they lack."""
    around, own = _on(tir.GPU_AXES, stage.enclosing_loops()), _on(tir.GPU_AXES, stage.loops)
    if around and stage.scope == "global":
        raise ScheduleError(
            f"{describe(stage.placement or stage.op)}: {stage.name} is computed inside "
            f'%{around[0].name}, which is bound to {around[0].axis}, so its scope must be "shared" '
            'or "local"'
        )
    for position, loop in enumerate(own):
        if twin := next(iter(_on([loop.axis or ""], own[:position])), None):
            raise _refusal(loop, f"%{twin.name} already is")
        if loop.axis in tir.BLOCK_AXES and around:
            raise _refusal(loop, f"the stage is computed inside %{around[0].name}, by one block")
        if loop.axis in tir.THREAD_AXES:
            _check_thread_loop(loop, _on([loop.axis], around))
    if crossing := reduced_across_threads(stage):
        first = next(k for k, loop in enumerate(stage.loops) if loop.reduced)
        for inner in stage.loops[first:]:
            if not inner.reduced and (inner.extent != 1 or inner.attached):
                raise _refusal(
                    crossing[0],
                    f"spatial %{inner.name} is inside the reduction; reorder it outside",
                )


def _check_thread_loop(loop: Loop, same_axis: Sequence[Loop]) -> None:
    stage = loop.stage
    if not isinstance(loop.extent, int):
        raise _refusal(loop, f"it runs {loop.extent} times; split it, and bind the inner loop")
    if stage.scope == "local" and not loop.reduced:
        raise _refusal(loop, 'each thread would hold only a part of the stage; make it "shared"')
    for outer in same_axis:
        if isinstance(outer.extent, int) and loop.extent > outer.extent:
            raise _refusal(
                loop,
                f"it runs {loop.extent} times, and %{outer.name} of {outer.stage.name} gives that "
                f"axis {outer.extent} threads; split it",
            )
        if outer in variables_of(*stage.origin):
            raise _refusal(loop, f"each thread of %{outer.name} needs other elements of the stage")
