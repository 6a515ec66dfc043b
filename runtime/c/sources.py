"""The C files of a model's folder. They are written here for a model whose name is `model`."""

import re
from importlib import resources

from stepwell.support.errors import StepwellError

DEFAULT_NAME = "model"

_OWN_INCLUDE = re.compile(r'^#include "(?!model\.h)(\w+\.h)"\n', re.MULTILINE)
_NAMED = re.compile(r"\bmodel(?=_|\.[chw])|(?<=\blib)model(?=\.a)")
_RESERVED = re.compile(
    "main|c|m|pthread|assert|ctype|cpuid|errno|features|fcntl|inttypes|limits|math|sched|signal|"
    "std(arg|bool|def|int|io|lib)|strings?|timer?|unistd"
)
"""A file or function of a model with one of these names would hide another."""


def _read(file: str) -> str:
    return resources.files(__package__).joinpath(file).read_text()


def _inlined(file: str) -> str:
    """With the headers of this folder in place, and the include of the tables left."""
    return _OWN_INCLUDE.sub(lambda m: m[0] if m[1] == "tables.h" else _read(m[1]), _read(file))


def _renamed(text: str, name: str) -> str:
    return re.sub(r"\bMODEL_", f"{name.upper()}_", _NAMED.sub(name, text))


def check_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise StepwellError(
            f"module name {name!r} must be a lower-case C identifier of up to 64 characters, "
            "such as resnet18"
        )
    words = set(re.findall(r"\w+", "".join(map(_inlined, ("model.h", "model.c", "main.c")))))
    public = {word for word in words if word.startswith(("model_", "MODEL_"))}
    if _RESERVED.fullmatch(name) or {_renamed(word, name) for word in public} & (words - public):
        raise StepwellError(f"module name '{name}' would clash with a name in C; choose another")


def header(name: str) -> str:
    return _renamed(_read("model.h"), name)


def implementation(name: str, tables: str) -> str:
    before, after = _inlined("model.c").split('#include "tables.h"\n')
    return _renamed(before, name) + tables + _renamed(after, name)


def example(name: str) -> str:
    return _renamed(_read("main.c"), name)
