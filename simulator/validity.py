"""The rules that every stream must keep, whether or not checks are on."""

from collections.abc import Sequence

from stepwell.simulator.behaviour import Behaviour, Fault, FaultKind
from stepwell.simulator.timing import Timing
from stepwell.targets.vta.config import AluOpcode, Memory, Queue, VtaConfig
from stepwell.targets.vta.encoding import (
    POP_NEXT,
    POP_PREV,
    PUSH_NEXT,
    PUSH_PREV,
    Alu,
    Finish,
    Instruction,
    Opcode,
    Transfer,
    queue_of,
)

_ILLEGAL_FLAGS = {
    Queue.LOAD: {POP_PREV: "pop_prev_dep", PUSH_PREV: "push_prev_dep"},
    Queue.COMPUTE: {},
    Queue.STORE: {POP_NEXT: "pop_next_dep", PUSH_NEXT: "push_next_dep"},
}


def check_instructions(
    instructions: Sequence[Instruction], config: VtaConfig, behaviour: Behaviour
) -> None:
    last = len(instructions) - 1
    for number, instruction in enumerate(instructions):
        if problem := _illegality(instruction, config, behaviour):
            raise Fault(FaultKind.ILLEGAL, number, problem)
        if isinstance(instruction, Finish) and number < last:
            detail = f"FINISH must come last, and the stream goes on to instruction {last}"
            raise Fault(FaultKind.FINISH, number, detail)
    if last < 0 or not isinstance(instructions[last], Finish):
        raise Fault(FaultKind.FINISH, max(last, 0), "the stream ends without a FINISH")


def _illegality(instruction: Instruction, config: VtaConfig, behaviour: Behaviour) -> str | None:
    queue = queue_of(instruction)
    for flag, name in _ILLEGAL_FLAGS[queue].items():
        if instruction.tokens & flag:
            return f"it sets {name}, and the {queue.name.lower()} module has no such neighbour"
    if isinstance(instruction, Alu) and instruction.alu_opcode > max(AluOpcode):
        return f"its ALU opcode is {instruction.alu_opcode}, and the known ones are 0 to 4"
    if not isinstance(instruction, Transfer) or not instruction.x_size:
        return None
    memory = instruction.memory_type
    if instruction.opcode == Opcode.LOAD:
        if memory == Memory.OUT or memory > Memory.ACC_8BIT:
            return f"it loads memory type {memory}; a LOAD takes UOP, WGT, INP, ACC or ACC_8BIT"
        if memory == Memory.ACC_8BIT and not config.has_acc_8bit:
            return "ACC_8BIT exists only for 8-bit inputs with 32-bit accumulators"
    elif behaviour is Behaviour.FSIM:
        if memory != Memory.OUT:
            return f"it stores memory type {memory}; a STORE takes OUT, which is 4"
        if instruction.padded_shape != (instruction.y_size, instruction.x_size):
            return "a STORE cannot have padding"
    return None


def check_ending(timing: Timing) -> None:
    """FINISH comes after every load and store, and leaves no token behind."""
    if timing.leftovers:
        channel, number = timing.leftovers[0]
        count = sum(other is channel for other, _ in timing.leftovers)
        detail = f"nothing pops the token that it pushes; {channel.name} ends with {count}"
        raise Fault(FaultKind.LEFTOVER, number, detail)
    finished = timing.clocks[-1]
    for number, queue in enumerate(timing.queues):
        if queue is not Queue.COMPUTE and number > finished[queue]:
            module = queue.name.lower()
            detail = f"FINISH does not wait for it; pass a token from {module} to compute after it"
            raise Fault(FaultKind.FINISH, number, detail)
