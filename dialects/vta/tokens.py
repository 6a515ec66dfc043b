"""What orders VTA's three modules among themselves, and against the CPU."""

from abc import ABC
from typing import Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from stepwell.dialects.relay.base import require
from stepwell.targets.vta.config import Queue

_QUEUES = {queue.name.lower(): queue for queue in Queue}


class TokenOp(IRDLOperation, ABC):
    sender = prop_def(StringAttr)
    receiver = prop_def(StringAttr)

    def __init__(self, sender: Queue, receiver: Queue) -> None:
        ends = {"sender": sender, "receiver": receiver}
        Operation.__init__(
            self, properties={k: StringAttr(q.name.lower()) for k, q in ends.items()}
        )

    @property
    def ends(self) -> tuple[Queue, Queue]:
        return _QUEUES[self.sender.data], _QUEUES[self.receiver.data]

    def verify_(self) -> None:
        names = {self.sender.data, self.receiver.data}
        require(
            names in ({"load", "compute"}, {"compute", "store"}),
            "tokens pass only between load and compute, and between compute and store",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sender = parser.parse_keyword_in(_QUEUES)
        parser.parse_punctuation("->")
        return cls(_QUEUES[sender], _QUEUES[parser.parse_keyword_in(_QUEUES)])

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.sender.data} -> {self.receiver.data}")


@irdl_op_definition
class PushOp(TokenOp):
    """The first module sends a token when its work so far is done: `vta.push load -> compute`."""

    name = "vta.push"


@irdl_op_definition
class PopOp(TokenOp):
    """The second module's next instruction waits for a token: `vta.pop load -> compute`."""

    name = "vta.pop"


@irdl_op_definition
class SyncOp(IRDLOperation):
    """Run the instructions issued so far, and wait for them. No token may be left over."""

    name = "vta.sync"
    assembly_format = "attr-dict"
