"""libdevice, the maths library that comes with CUDA as LLVM bitcode."""

import functools
import shutil
from pathlib import Path

import llvmlite.binding as llvm
from llvmlite import ir
from xdsl.ir import Operation

from stepwell.dialects.locations import describe
from stepwell.support.errors import IRError
from stepwell.support.nvcc import named_toolkits

_PREFIX = "__nv_"


def _find(needed_by: str) -> Path:
    homes = named_toolkits()
    if nvcc := shutil.which("nvcc"):
        homes.append(Path(nvcc).resolve().parent.parent)
    for home in (*homes, Path("/usr/local/cuda"), Path("/usr/lib/cuda")):
        if (path := home / "nvvm/libdevice/libdevice.10.bc").is_file():
            return path
    raise IRError(
        f"{needed_by} needs CUDA's libdevice, which was not found; install the CUDA toolkit, and "
        "set CUDA_HOME to the directory that has nvvm/libdevice"
    )


def _load(path: Path, context: llvm.ContextRef) -> llvm.ModuleRef:
    try:
        return llvm.parse_bitcode(path.read_bytes(), context)
    except (OSError, RuntimeError) as error:
        raise IRError(f"cannot read {path}: {str(error).strip()}") from None


@functools.cache
def _signatures(path: Path) -> dict[str, str]:
    library = _load(path, llvm.create_context())
    return {f.name: str(f.global_value_type) for f in library.functions if not f.is_declaration}


def libdevice_symbol(op: Operation, name: str, signature: ir.FunctionType) -> str:
    """For a function that CUDA C calls `name`, such as `cosf`, `__expf` or `__popc`."""
    known, bare = _signatures(_find(f"{describe(op)}: {name}")), name.removeprefix("__")
    spellings = [name] if bare == name else [f"fast_{bare}", bare, name.removeprefix(_PREFIX)]
    symbol = next((_PREFIX + s for s in spellings if _PREFIX + s in known), None)
    if symbol is None:
        raise IRError(f"{describe(op)}: a kernel can call only libdevice, which has no {name}")
    if known[symbol] != str(signature):
        raise IRError(f"{describe(op)}: {name} is {known[symbol]}, and is called as {signature}")
    return symbol


def link_libdevice(module: llvm.ModuleRef, context: llvm.ContextRef) -> None:
    """Define what the module calls of it, if anything."""
    called = [f.name for f in module.functions if f.is_declaration and f.name.startswith(_PREFIX)]
    if not called:
        return
    library = _load(_find(called[0]), context)
    library.triple, library.data_layout = module.triple, module.data_layout
    defined = {f.name for f in library.functions if not f.is_declaration}
    for function in library.functions:
        if function.name in defined and function.linkage == llvm.Linkage.external:
            function.linkage = "linkonce_odr"  # so that only what is called is linked
    module.link_in(library)
    for function in module.functions:
        if function.name in defined:
            function.linkage = "internal"
