"""`stepwell vta`: assemble, disassemble and simulate raw instruction streams."""

from __future__ import annotations

import argparse
import codecs
import os
from typing import TYPE_CHECKING

from stepwell.support.errors import StepwellError
from stepwell.support.files import (
    atomic_write,
    check_writable,
    open_for_reading,
    refuse_overwriting,
    write_text,
)
from stepwell.support.tables import format_table

if TYPE_CHECKING:
    from stepwell.targets.vta.config import VtaConfig

SUMMARY = "assemble, disassemble or simulate a stream of VTA instructions"

_LARGEST_STREAM = 1 << 25
_LARGEST_TEXT = 1 << 28
_LARGEST_DRAM = 1 << 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, summary: str, file: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        action.add_argument("file", help=file)
        action.add_argument(
            "--vta-config",
            metavar="FILE",
            help="a vta_config.json (default: the one beside a dumped stream, if there is one)",
        )
        return action

    stream = "raw instructions, 16 bytes each"
    disasm = add("disasm", "print a stream as text", stream)
    disasm.add_argument("-o", "--output", metavar="FILE", help="(default: standard output)")
    disasm.set_defaults(action=_disassemble)

    asm = add("asm", "turn text into a stream", "text, as disasm prints it")
    asm.add_argument("-o", "--output", metavar="FILE", required=True, help=stream)
    asm.set_defaults(action=_assemble)

    sim = add("sim", "run a stream, and print its counters and cycles", stream)
    sim.add_argument("--dram", metavar="FILE", required=True, help="raw bytes, from address 0")
    sim.add_argument("-o", "--output", metavar="FILE", help="DRAM after the run")
    sim.add_argument(
        "--behaviour",
        choices=["fsim", "hardware"],
        default="fsim",
        help="follow upstream's simulator or its hardware design (default: fsim)",
    )
    sim.add_argument(
        "--no-checks",
        action="store_true",
        help="do not look for races, undefined reads, hazards and undefined shifts",
    )
    sim.set_defaults(action=_simulate)


def execute(arguments: argparse.Namespace) -> None:
    from stepwell.targets.vta.config import VtaConfig, load_config

    if arguments.output is not None:
        check_writable(arguments.output)
        dram = getattr(arguments, "dram", None)
        refuse_overwriting(arguments.output, arguments.file, arguments.vta_config, dram)
    path = _config_of_dump(arguments.file) if arguments.vta_config is None else arguments.vta_config
    arguments.action(arguments, VtaConfig() if path is None else load_config(path))


def _config_of_dump(stream: str) -> str | None:
    """What `--vta-dump` left beside this stream, without which it would decode as another."""
    path = os.path.join(os.path.dirname(stream), "vta_config.json")
    return path if stream.endswith(".insns.bin") and os.path.exists(path) else None


def _disassemble(arguments: argparse.Namespace, config: VtaConfig) -> None:
    from stepwell.targets.vta.assembly import disassemble

    text = disassemble(_read_stream(arguments.file), config)
    if arguments.output is None:
        print(text, end="")
    else:
        write_text(arguments.output, text)


def _assemble(arguments: argparse.Namespace, config: VtaConfig) -> None:
    from stepwell.targets.vta.assembly import assemble

    content = _read(arguments.file, _LARGEST_TEXT, "assembly text")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise StepwellError(f"'{arguments.file}' is not text; `stepwell vta disasm` reads a stream")
    stream = assemble(text, config, arguments.file)
    with atomic_write(arguments.output) as file:
        file.write(stream)


def _simulate(arguments: argparse.Namespace, config: VtaConfig) -> None:
    import numpy as np

    from stepwell.simulator.behaviour import Behaviour
    from stepwell.simulator.machine import Machine

    stream = _read_stream(arguments.file)
    dram = _read(arguments.dram, _LARGEST_DRAM, "DRAM")
    behaviour, checks = Behaviour(arguments.behaviour), not arguments.no_checks
    run = Machine(config).run(stream, np.frombuffer(dram, np.uint8), behaviour, checks)
    if arguments.output is not None:
        with atomic_write(arguments.output) as file:
            file.write(dram)
    rows = [
        *run.counters.items(),
        ("cycles", run.cycles),
        ("milliseconds", f"{1000 * run.seconds:.3f}"),
        ("utilisation", f"{run.utilisation:.1%}"),
    ]
    print(format_table(rows, "<>"))


def _read_stream(path: str) -> bytes:
    from stepwell.targets.vta.encoding import INSTRUCTION_BYTES

    stream = _read(path, _LARGEST_STREAM, "one run's instructions")
    if len(stream) % INSTRUCTION_BYTES:
        raise StepwellError(
            f"'{path}' has {len(stream)} bytes; expected instructions of {INSTRUCTION_BYTES} each"
        )
    return bytes(stream)


def _read(path: str, limit: int, what: str) -> bytearray:
    """In pieces, since a pipe or a device has no size to ask for."""
    content = bytearray()
    with open_for_reading(path) as file:
        while piece := file.read(1 << 24):
            content += piece
            if len(content) > limit:
                raise StepwellError(f"'{path}' is too large; {what} may have up to {limit} bytes")
    return content
