"""Finding and running NVIDIA's CUDA compiler."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stepwell.support.errors import StepwellError, TargetError


class Compiled(NamedTuple):
    code: bytes
    messages: str


def named_toolkits() -> list[Path]:
    """The folders in `$CUDA_HOME` and `$CUDA_PATH`."""
    return [Path(home) for home in map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")) if home]


def find_nvcc() -> str | None:
    """The one on the PATH, or else that of the toolkit in `$CUDA_HOME` or `$CUDA_PATH`."""
    candidates = ["nvcc", *(str(home / "bin" / "nvcc") for home in named_toolkits())]
    return next(filter(None, map(shutil.which, candidates)), None)


def run_nvcc(source: str, options: Sequence[str]) -> Compiled:
    """`options` say what to make of the CUDA C, such as `-fatbin`."""
    if (nvcc := find_nvcc()) is None:
        raise TargetError(
            "the target cuda needs nvcc, which is not on the PATH, nor in $CUDA_HOME/bin or "
            "$CUDA_PATH/bin; install NVIDIA's CUDA Toolkit, or use the target nvptx, which runs on "
            "the same GPUs and needs no toolkit"
        )
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        Path(folder, "kernels.cu").write_text(source, encoding="utf-8")
        output = Path(folder, "kernels.out")
        try:
            # Relative names keep the temporary folder out of the code and the messages.
            done = subprocess.run(
                [os.path.abspath(nvcc), *options, "-o", output.name, "kernels.cu"],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                check=False,
            )
        except OSError as error:
            raise StepwellError(f"cannot run '{nvcc}': {error.strerror}") from None
        if done.returncode:
            first_error = re.search(r"^.*\b(error|fatal) *:", done.stdout, re.M)
            reason = done.stdout[first_error.start() if first_error else 0 :].strip()
            raise StepwellError(f"{nvcc} could not compile the kernels:\n{reason[:2000]}")
        if not output.is_file():
            raise StepwellError(f"{nvcc} reported success, but wrote no code")
        return Compiled(output.read_bytes(), done.stdout)
