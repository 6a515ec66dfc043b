"""The accelerator: it takes a stream of instructions and DRAM, and runs the one on the other."""

from collections.abc import Sequence

from stepwell.simulator.behaviour import Behaviour, Fault, FaultKind
from stepwell.simulator.checks import Checker, Definedness, Unchecked
from stepwell.simulator.datapath import Datapath, Srams
from stepwell.simulator.dram import AddressSpace, Bytes
from stepwell.simulator.run import Run
from stepwell.simulator.timing import time_stream
from stepwell.simulator.validity import check_ending, check_instructions
from stepwell.targets.vta.config import VtaConfig
from stepwell.targets.vta.cycles import CYCLES
from stepwell.targets.vta.encoding import EncodingError, Instruction, encoding_of, split_stream


class Machine:
    """Its SRAMs keep their contents from one run to the next."""

    def __init__(self, config: VtaConfig) -> None:
        self.config = config
        self._srams = Srams(config)
        self._definedness = Definedness(config)

    def run(
        self,
        stream: bytes,
        dram: AddressSpace | Bytes,
        behaviour: Behaviour = Behaviour.FSIM,
        checks: bool = True,
    ) -> Run:
        """Change `dram` in place, or raise a `Fault`. A bare array starts at address 0."""
        behaviour = Behaviour(behaviour)
        instructions = self._decode(stream)
        check_instructions(instructions, self.config, behaviour)
        timing = time_stream(instructions, self.config, behaviour, CYCLES)
        if checks:
            checker: Unchecked = Checker(self.config, behaviour, timing, self._definedness)
        else:
            checker = Unchecked()
            self._definedness.assume_all(True)  # nothing has watched what this run writes
        space = dram if isinstance(dram, AddressSpace) else AddressSpace({0: dram})
        datapath = Datapath(self.config, behaviour, self._srams, space, checker)
        try:
            for number in timing.order:
                datapath.execute(number, instructions[number])
        except Fault as fault:
            raise checker.root_cause(fault) from None
        checker.finish()
        check_ending(timing)
        return Run(self.config, stream, instructions, timing)

    def forget(self) -> None:
        """Count the SRAMs as undefined again, though they keep their contents."""
        self._definedness.assume_all(False)

    def _decode(self, stream: bytes) -> Sequence[Instruction]:
        decode, instructions = encoding_of(self.config).decode, []
        for number, code in enumerate(split_stream(stream)):
            try:
                instructions.append(decode(code))
            except EncodingError as error:
                raise Fault(FaultKind.ILLEGAL, number, str(error)) from None
        return instructions
