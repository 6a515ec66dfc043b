"""A composite target names back ends before the CPU that runs the rest: `cblas, llvm`."""

import re
from typing import NamedTuple

from stepwell.support.errors import TargetError
from stepwell.targets import gpu
from stepwell.targets.target import parse_target

TARGET_KINDS = ("llvm", "vta", "ext_dev", *gpu.OPTIONS)
"""No back end can have one of these names."""
_LEADING_NAME = re.compile(r"\s*([^\s,]*)\s*,")  # the commas of `-mattr` come after a space


class Composite(NamedTuple):
    backends: tuple[str, ...]
    """Earlier ones choose first."""
    cpu: str

    def __str__(self) -> str:
        return ", ".join([*self.backends, self.cpu])


def split_target(text: str) -> Composite:
    names, rest = list[str](), text
    while found := _LEADING_NAME.match(rest):
        names.append(found[1])
        rest = rest[found.end() :].lstrip()
    if not names:
        return Composite((), text)
    if names[0] in gpu.OPTIONS:
        raise TargetError(
            f"target '{text}' must be '{names[0]}' alone; -host=TRIPLE names a GPU's host"
        )
    if not rest or any(name in ("", *TARGET_KINDS) for name in names):
        raise TargetError(
            f"target '{text}' must list back ends and then one CPU, as in 'cblas, llvm'"
        )
    if rest.split()[0] == "ext_dev" or parse_target(rest).vta or parse_target(rest).gpu:
        raise TargetError(f"back end '{names[0]}' runs beside a CPU target, not beside '{rest}'")
    return Composite(tuple(dict.fromkeys(names)), rest)
