"""How the commands talk to a person: short errors and warnings, and no tracebacks."""

import argparse
import contextlib
import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from stepwell.support.errors import InputError, StepwellError, StepwellWarning

_SHAPE = re.compile(r"""\s*(?P<name>\S.*?)\s*:\s*[\[(](?P<sizes>[^\])]*)[\])]\s*[,;]?""")


class ArgumentParser(argparse.ArgumentParser):
    """Reports a wrong flag like any other mistake."""

    def error(self, message: str) -> NoReturn:
        raise StepwellError(f"{message} (see `{self.prog} --help`)")


def report_errors(program: str, command: Callable[[], None]) -> int:
    """Run `command`, and return the exit status."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", StepwellWarning)
        warnings.showwarning = lambda text, *_, **__: print(
            f"{program}: warning: {text}", file=sys.stderr
        )
        try:
            command()
            sys.stdout.flush()
        except StepwellError as error:
            print(f"{program}: error: {error}", file=sys.stderr)
            return 1
        except MemoryError:
            print(f"{program}: error: out of memory", file=sys.stderr)
            return 1
        except OSError as error:
            _discard_output()
            if isinstance(error, BrokenPipeError):
                return 141
            print(f"{program}: error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130
    return 0


def _discard_output() -> None:
    """What could not be written would fail again when the interpreter flushes it at exit."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def add_input_shapes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input-shapes",
        default="",
        metavar='"NAME:[N,...] ..."',
        help="the shapes of an ONNX model's inputs, where it leaves them open",
    )


def parse_input_shapes(text: str) -> dict[str, list[int]]:
    """`a:[1,3,224,224] b:[1,8]`. A name may itself hold colons, as in `input:0`."""
    shapes, position, text = {}, 0, text.strip()
    while position < len(text):
        match = _SHAPE.match(text, position)
        sizes = (
            [size.strip() for size in match["sizes"].split(",")]
            if match and match["sizes"].strip()
            else []
        )
        if match is None or not all(size.isdecimal() for size in sizes):
            raise InputError(
                f"cannot read --input-shapes at '{text[position:].strip()}'; "
                'write whole numbers, as in "data:[1,3,224,224] mask:[1,8]"'
            )
        if match["name"] in shapes:
            raise InputError(f"--input-shapes gives '{match['name']}' twice")
        shapes[match["name"]], position = list(map(int, sizes)), match.end()
    return shapes


def comma_separated(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]
