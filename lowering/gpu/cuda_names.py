"""C identifiers for the IR's names."""

import itertools
import re
from collections.abc import Iterable

from stepwell.lowering.gpu.cuda_prelude import HELPERS
from stepwell.lowering.gpu.cuda_vectors import BUILT_IN_VECTORS

STATUS = "status"
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq
"""
_PREDEFINED = """
    blockDim blockIdx gridDim threadIdx warpSize min max atomicCAS
    errno i386 linux math_errhandling stderr stdin stdout unix L_ctermid L_cuserid L_tmpnam P_tmpdir
"""
_MATHS = "ceil erf exp fabs floor fma log pow rint sqrt tanh trunc"
_RESERVED = {
    STATUS,
    *HELPERS,
    *_KEYWORDS.split(),
    *_PREDEFINED.split(),
    *(name + suffix for name in _MATHS.split() for suffix in ("", "f")),
    *(start + name for name in BUILT_IN_VECTORS.values() for start in ("", "make_")),
}
_LIKE_A_MACRO = re.compile(r"[A-Z][A-Z0-9_]{2,}|[A-Z]{2,}_.*|M_[A-Z0-9].*|cuda[A-Z].*")
"""nvcc includes much of the C library in every file, and which macros that has varies."""


class Names:
    """The names in scope. None hides another, or a function that the kernel calls."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def inner(self) -> "Names":
        return Names(self._taken)

    def fresh(self, hint: str | None) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint or "").strip("_")
        if stem[:1].isdecimal():
            stem = f"v{stem}"
        numbered = (f"{stem}_{n}" if stem else f"t{n}" for n in itertools.count(1))
        for candidate in itertools.chain([stem] if stem else [], numbered):
            name = candidate + "_" * bool(
                candidate in _RESERVED or _LIKE_A_MACRO.fullmatch(candidate)
            )
            if name not in self._taken:
                break
        self._taken.add(name)
        return name

    def release(self, name: str) -> None:
        self._taken.remove(name)
