"""A model's native code, loaded into this process."""

import ctypes
import functools
import itertools
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stepwell.runtime.driver import Accelerator, vta_driver
from stepwell.runtime.symbols import repeats_local_names
from stepwell.support.errors import ArchiveError, StepwellError
from stepwell.support.gpu_abi import DEVICE_CODE_SYMBOL, SIZES, DeviceCode
from stepwell.support.linker import Linker

_POINTER, _INT64 = ctypes.c_void_p, ctypes.c_int64
_SIGNATURES = {
    "stepwell_run": ctypes.CFUNCTYPE(ctypes.c_int32, _POINTER, _POINTER),
    "stepwell_pool_create": ctypes.CFUNCTYPE(_POINTER, _INT64, _POINTER, _INT64),
    "stepwell_pool_destroy": ctypes.CFUNCTYPE(None, _POINTER),
    "stepwell_pool_observe": ctypes.CFUNCTYPE(None, _POINTER, _POINTER),
}
_serial_numbers = itertools.count()
_jit_lock = threading.Lock()


class Library:
    """The functions that every module exports. `owner` keeps their code mapped."""

    def __init__(
        self,
        address_of: Callable[[str], Any],
        owner: object,
        accelerator: Accelerator | None = None,
    ) -> None:
        self._owner, self.accelerator, self._address_of = owner, accelerator, address_of
        self.run, self.create_pool, self.destroy_pool, self.observe = (
            signature(address_of(name)) for name, signature in _SIGNATURES.items()
        )

    def device_code(self) -> DeviceCode:
        """Only code for a GPU has any."""
        address = self._address_of(DEVICE_CODE_SYMBOL)
        image, tir = SIZES.unpack(ctypes.string_at(address, SIZES.size))
        content = ctypes.string_at(address + SIZES.size, image + tir)
        return DeviceCode(content[:image], content[image:])


def load_shared_library(
    code: bytes, accelerator: Accelerator | None = None, needs: Sequence[str] = ()
) -> Library:
    """`needs` says what the code of back ends must find installed."""
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        # The loader would take a path that it has seen before for the same library.
        path = Path(folder, f"mod{next(_serial_numbers)}.so")
        path.write_bytes(code)
        try:
            library = ctypes.CDLL(str(path))
            return Library(
                lambda name: ctypes.cast(getattr(library, name), _POINTER).value,
                library,
                accelerator,
            )
        except (OSError, AttributeError) as error:
            raise ArchiveError(
                f"cannot load the model's code: {error} (if the temporary folder forbids "
                "executing files, set TMPDIR to one that allows it)"
                + "".join(f"\n{need}" for need in needs)
            ) from None


@functools.cache
def _jit() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()


def load_objects(objects: Sequence[bytes], target: Mapping[str, Any]) -> Library:
    """Link object files to each other, and to the device that they may drive."""
    accelerator = vta_driver().connect(target["vta"]) if "vta" in target else None
    # LLVM's linker would take two private symbols of one name for the same, and say nothing.
    if _has_llvmlite() and not any(map(repeats_local_names, objects)):
        exports = [*_SIGNATURES, *([DEVICE_CODE_SYMBOL] if "gpu" in target else [])]
        return _link_in_memory(objects, exports, accelerator)
    if accelerator is not None and accelerator.counts_cycles:
        raise ArchiveError(
            "the VTA simulator needs llvmlite, and an object just as Stepwell wrote it; install "
            "the whole of Stepwell, or serve a board with --vta-runtime"
        )
    try:
        linked = Linker().link_objects(objects, target["architecture"], target["system"], [])
    except StepwellError as error:
        raise ArchiveError(
            f"the code is an object file, which needs a C compiler or llvmlite here: {error}\n"
            "Install either, or link the code where it is compiled, with --cross-compiler"
        ) from None
    return load_shared_library(linked, accelerator)


def _has_llvmlite() -> bool:
    try:
        import llvmlite.binding  # noqa: F401
    except ImportError:
        return False
    return True


def _link_in_memory(
    objects: Sequence[bytes], exports: Sequence[str], accelerator: Accelerator | None
) -> Library:
    import llvmlite.binding as llvm

    builder = llvm.JITLibraryBuilder().add_current_process()
    for code in objects:
        builder.add_object_img(code)
    for name, address in accelerator.symbols.items() if accelerator else ():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    try:
        with _jit_lock:
            linked = builder.link(_jit(), f"stepwell{next(_serial_numbers)}")
    except RuntimeError as error:
        raise ArchiveError(
            "cannot link the code. If it calls a function that LLVM could not find, and named "
            f"above, supply that with the import_llvm pragma ({str(error)[:60]}...)"
        ) from None
    return Library(linked.__getitem__, linked, accelerator)
