"""Getting each distinct kernel's code from the cache, or else compiling it on any free core."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from stepwell import _kernel_worker
from stepwell._kernel_worker import FAILED, STAYS, describe_recipe, describe_target
from stepwell._pass_times import CODE_GENERATION, Timer
from stepwell._provenance import compiler_digest
from stepwell.dialects import relay
from stepwell.dialects.anonymous import anonymous_text
from stepwell.dialects.module import functions, is_private, target_of
from stepwell.lowering.llvm import codegen
from stepwell.lowering.llvm.emit import native_op
from stepwell.lowering.pipelines import Descent, Level, Options
from stepwell.lowering.separate import KernelCode, Recipe, is_separable
from stepwell.support.cache import Cache, key_of, user_cache_folder
from stepwell.support.host import usable_cores
from stepwell.support.workers import Jobs
from stepwell.targets.target import CpuTarget

_TEXT_PER_WORKER = 25_000
"""About this many characters of kernels compile in the time that a worker takes to start."""


class Reuse(NamedTuple):
    """Where a build's distinct kernels came from."""

    cached: int
    compiled: int
    in_module: int
    """Those that could not be compiled apart."""
    processes: int

    def __str__(self) -> str:
        return (
            f"kernels: {self.cached} from the cache, {self.compiled} compiled"
            + f" in {self.processes} processes (their times are added)" * (self.processes > 1)
            + f", {self.in_module} left in the module" * bool(self.in_module)
        )


class _Kernels(NamedTuple):
    objects: list[bytes]
    seconds: list[float]
    """As in `KernelCode`, summed over those that were compiled just now; empty if none was."""
    reuse: Reuse


def _name(key: str) -> str:
    return f"kernel_{key[:32]}"


class _Compiler:
    def __init__(self, options: Options) -> None:
        self._digest, self._jobs = compiler_digest(), options.jobs or usable_cores()
        folder = user_cache_folder() if options.cache and self._digest else None
        self._cache = Cache(folder and folder / "kernels")

    def compile_kernels(self, module: ModuleOp, recipe: Recipe) -> _Kernels:
        """Kernels that get code become declarations. Others are lowered in the module."""
        context = (self._digest or "", describe_recipe(recipe))
        keys, texts = {}, {}
        for kernel in filter(is_separable, functions(module)):
            text = anonymous_text(kernel)
            keys[kernel] = key = key_of(*context, text)
            texts[key] = text
        cached = {key: reply for key in texts if (reply := self._cache.get(key)) is not None}
        missing = {key: text for key, text in texts.items() if key not in cached}
        fresh, processes = self._compile(missing, recipe)
        replies = cached | fresh
        codes = {
            key: KernelCode.from_bytes(replies[key])
            for key in texts
            if replies[key] not in (STAYS, FAILED)
        }
        for kernel, key in keys.items():
            if key in codes:
                codes[key].under(_name(key)).stand_in_for(kernel)
        timings = [code.seconds for key, code in codes.items() if key in fresh]
        left = sum(map(is_private, functions(module)))
        return _Kernels(
            [code.code for code in codes.values()],
            list(map(sum, zip(*timings, strict=True))),
            Reuse(len(codes) - len(timings), len(timings), left, processes),
        )

    def _compile(self, texts: dict[str, str], recipe: Recipe) -> tuple[dict[str, bytes], int]:
        # The longest come first, so that no core is left with one at the end.
        keys, replies = sorted(texts, key=lambda key: -len(texts[key])), {}

        def keep(position: int, reply: bytes) -> None:
            replies[keys[position]] = reply
            if reply != FAILED:
                self._cache.put(keys[position], reply)  # at once, in case the build is cut short

        requests = [_kernel_worker.request(texts[key], _name(key), recipe) for key in keys]
        worthwhile = sum(map(len, texts.values())) // _TEXT_PER_WORKER if self._digest else 0
        workers = min(self._jobs - 1, len(keys) - 1, worthwhile)
        jobs = Jobs(requests, self._digest or "", keep)
        return replies, jobs.run(_kernel_worker.reply, _kernel_worker.__name__, workers)

    def compile_rest(self, text: str, target: CpuTarget) -> bytes:
        """The object for the LLVM IR of what is left of the module."""
        key = key_of(self._digest or "", describe_target(target.text), text)
        if (code := self._cache.get(key)) is None:
            self._cache.put(key, code := codegen.object_code(text, target))
        self._cache.trim()
        return code


def compile_separately(descent: Descent, recipe: Recipe, timer: Timer) -> tuple[list[bytes], Reuse]:
    """Take a module from TE to object files: its own first, and then its kernels'."""
    module, compiler = descent.module, _Compiler(descent.options)
    kernels = compiler.compile_kernels(module, recipe)
    # No pass from here on changes this, the largest part of the module, but each would walk it.
    prepares = [op for op in module.ops if isinstance(op, relay.PrepareOp)]
    for op in prepares:
        module.body.block.detach_op(op)
    descent.go_to(Level.LLVM)
    module.body.block.add_ops(prepares)
    with timer.timing(CODE_GENERATION):
        rest = compiler.compile_rest(native_op(module).text.data, target_of(module))
    timer.add_to_last(kernels.seconds)
    return [rest, *kernels.objects], kernels.reuse
