"""The statements of one C block, and which values are folded into expressions."""

from collections.abc import Callable, Iterable

from xdsl.ir import SSAValue

from stepwell.dialects import tir
from stepwell.dialects.tir.memory import root_of
from stepwell.dialects.types import DType
from stepwell.lowering.gpu.cuda_expressions import Code, type_name
from stepwell.lowering.gpu.cuda_lines import LONGEST_LINE
from stepwell.lowering.gpu.cuda_names import Names
from stepwell.lowering.gpu.cuda_vectors import Packed, Value, pack, parts_of, unpack, vector_name

_LONGEST_FOLDED = 90


def declared_type(dtype: DType, lanes: int | None) -> str:
    return type_name(dtype) if lanes is None else vector_name(dtype, lanes)


def _is_trivial(code: Code) -> bool:
    return code.number is not None or (not code.reads and code.text.isidentifier())


def _is_used_once_beside(value: SSAValue) -> bool:
    """In a loop it would be computed again, and an index may mention a variable many times."""
    if (use := value.get_unique_use()) is None:
        return False
    user, owner = use.operation, value.owner
    if isinstance(user, tir.IndexedOp) and value in user.index_operands:
        return False
    return user.parent is owner.parent and not isinstance(user, tir.BroadcastOp)


class CBlock:
    """A value that is used once waits to become part of its user's expression.

    It gets a variable after all if a statement in between could change what it reads.
    """

    def __init__(self, names: Names, values: dict[SSAValue, Value]) -> None:
        self.names, self._values = names, values
        self.lines: list[str] = []
        self._waiting: dict[SSAValue, None] = {}

    def inner(self) -> "CBlock":
        return CBlock(self.names.inner(), self._values)

    def define(self, result: SSAValue, value: Value) -> None:
        parts = parts_of(value)
        self._values[result] = value
        if all(map(_is_trivial, parts)) or not result.uses:
            return
        short = max(len(part.text) for part in parts) <= _LONGEST_FOLDED
        last = isinstance(result.get_user_of_unique_use(), tir.WritingOp | tir.YieldOp)
        if _is_used_once_beside(result) and (short or last):
            self._waiting[result] = None
        else:
            self._values[result] = self.named(value, result.name_hint)

    def take(self, operand: SSAValue) -> Value:
        self._waiting.pop(operand, None)
        return self._values[operand]

    def scalar(self, operand: SSAValue) -> Code:
        value = self.take(operand)
        assert isinstance(value, Code)
        return value

    def lanes(self, operand: SSAValue) -> list[Code]:
        """A scalar is one lane."""
        return self.split(self.take(operand), operand.name_hint)

    def split(self, value: Value, hint: str | None = None) -> list[Code]:
        if isinstance(value, Packed) and not _is_trivial(value.code):
            value = self.named(value, hint)
        return unpack(value) if isinstance(value, Packed) else parts_of(value)

    def named(self, value: Value, hint: str | None = None) -> Code | Packed:
        """Compute it here, into a variable."""
        lanes = value if isinstance(value, list) else []
        if isinstance(value, list):
            value = pack(value, max((lane.dtype for lane in value), key=lambda d: d.itemsize))
        code, count = value if isinstance(value, Packed) else (value, None)
        name = Code(self.names.fresh(hint), code.dtype)
        self.assign(f"const {declared_type(code.dtype, count)} {name.text}", code, lanes)
        return name if count is None else Packed(name, count)

    def assign(self, target: str, code: Code, lanes: Iterable[Code] = ()) -> None:
        """If `code` packs these `lanes` and is long, each gets a line."""
        line, texts = f"{target} = {code.text};", [lane.text for lane in lanes]
        start, found, end = line.rpartition(", ".join(texts) or line + line)
        if len(line) <= LONGEST_LINE or not found:
            self.lines.append(line)
        else:
            self.lines += [start, *(f"    {t}," for t in texts[:-1]), f"    {texts[-1]}{end}"]

    def before_writing(self, buffer: SSAValue | None = None) -> None:
        """Call this once a statement has taken its operands. By default it may write anything."""
        root = buffer and root_of(buffer)[0]
        self._settle(lambda read: root is None or root_of(read)[0] is root)

    def _settle(self, changes: Callable[[SSAValue], bool]) -> None:
        for result in list(self._waiting):
            parts = parts_of(self._values[result])
            if any(changes(read.buffer) for part in parts for read in part.reads):
                self._values[result] = self.named(self.take(result), result.name_hint)

    def nest(self, opening: str, body: "CBlock", otherwise: "CBlock | None" = None) -> None:
        self.lines += [f"{opening} {{", *(f"  {line}" for line in body.lines)]
        if otherwise is not None and otherwise.lines:
            self.lines += ["} else {", *(f"  {line}" for line in otherwise.lines)]
        self.lines.append("}")
