"""What every kind of device code agrees on with the launcher.

Each argument of a kernel takes 8 bytes. One more comes last: the address of the run's status, an
int32 in device memory, which the first check that fails sets to its number.
"""

import re

from xdsl.dialects import func

MOST_ARGUMENTS = 4096 // 8 - 1
"""What every driver takes, less the status."""


def kernel_symbol(kernel: func.FuncOp) -> str:
    """A C identifier. The position keeps apart names that differ only in what C cannot spell."""
    assert kernel.parent is not None
    name = re.sub(r"[^A-Za-z0-9]+", "_", kernel.sym_name.data).strip("_")
    return f"k{kernel.parent.get_operation_index(kernel)}_{name}"


def failure_number(failures: list[str], message: str) -> int:
    """The status that stands for `message`, which joins the module's `failures`."""
    if message not in failures:
        failures.append(message)
    return failures.index(message) + 1
