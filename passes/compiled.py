"""The mark on a kernel whose code is in another object file, and what its caller must know."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import ArrayAttr, IntAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from stepwell.dialects.module import SYMBOLS, names_attribute, set_names_attribute
from stepwell.support.errors import IRError

_ATTRIBUTE = "stepwell.compiled"


class Compiled(NamedTuple):
    name: str
    """The kernel's name in its object."""
    workspace: int
    """In bytes. Unless there are none, it takes them as one more argument."""
    scratch: int
    symbols: Sequence[str] = ()
    """The sizes that it takes last."""

    def stand_in_for(self, kernel: FuncOp) -> None:
        """Leave only the kernel's declaration, with this mark on it."""
        sizes = (IntAttr(self.workspace), IntAttr(self.scratch))
        kernel.attributes[_ATTRIBUTE] = ArrayAttr([StringAttr(self.name), *sizes])
        if self.symbols:
            set_names_attribute(kernel, SYMBOLS, self.symbols)
        kernel.body.detach_block(kernel.body.block)

    @classmethod
    def of(cls, kernel: FuncOp) -> Self | None:
        match kernel.attributes.get(_ATTRIBUTE):
            case None:
                return None
            case ArrayAttr(data=(StringAttr(data=name), IntAttr(data=own), IntAttr(data=scratch))):
                return cls(name, own, scratch, names_attribute(kernel, SYMBOLS) or ())
        raise IRError(f"attribute {_ATTRIBUTE} is not as Stepwell wrote it")


def compiled_kernels(module: ModuleOp) -> dict[str, Compiled]:
    marks = ((op.sym_name.data, Compiled.of(op)) for op in module.ops if isinstance(op, FuncOp))
    return {name: mark for name, mark in marks if mark is not None}
