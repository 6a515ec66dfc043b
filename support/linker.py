"""Linking a shared library with the system's C compiler."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from stepwell.support.errors import StepwellError


def link_shared(arguments: Sequence[str], compiler: str | None = None) -> bytes:
    """`arguments` are objects, sources and options. The compiler is by default `$CC`, or `cc`."""
    command = (compiler or os.environ.get("CC", "")).split() or ["cc"]
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        library = Path(folder, "mod.so")
        command += ["-shared", "-fPIC", "-o", str(library), *arguments, "-lm", "-pthread"]
        try:
            linked = subprocess.run(command, capture_output=True, text=True, check=False)
        except OSError as error:
            raise StepwellError(
                f"cannot run the C compiler '{command[0]}': {error.strerror}"
            ) from None
        if linked.returncode:
            raise StepwellError(
                f"{command[0]} could not link the library:\n{linked.stderr.strip()[-1000:]}"
            )
        return library.read_bytes()
