"""A candidate on its way to being measured: as scheduled text, and then as code."""

import functools
import hashlib
import json
from dataclasses import dataclass

from stepwell.dialects.module import target_of
from stepwell.dialects.text import parse_module
from stepwell.lowering.llvm.codegen import object_code
from stepwell.lowering.llvm.emit import emit_llvm, emit_pool, native_object, native_op
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.runtime.trials.arguments import WinogradWeights
from stepwell.runtime.trials.kernels import Code
from stepwell.targets.target import CpuTarget


@dataclass(frozen=True)
class Program:
    """Calling it compiles it."""

    text: str
    """A module at the TE level that names its target, and has no parameters."""
    opt_level: int = 3
    disabled: frozenset[str] = frozenset()
    winograd: WinogradWeights | None = None

    @property
    def digest(self) -> str:
        content = f"{self.opt_level} {sorted(self.disabled)} {self.text}"
        return hashlib.sha256(content.encode()).hexdigest()

    def __call__(self) -> Code:
        module = parse_module(self.text, "<candidate>")
        lower(module, Level.LOW_TIR, Options(None, self.opt_level, self.disabled))
        emit_llvm(module, with_pool=False)
        objects = [native_object(module), _pool_code(target_of(module))]
        return Code(json.loads(native_op(module).interface.data), objects)


@functools.cache
def _pool_code(target: CpuTarget) -> bytes:
    """It would be a third of a small candidate's compile time."""
    return object_code(emit_pool(target), target)
