"""`stepwell inspect`. It never loads the archive's code."""

import argparse
import json
from collections.abc import Iterator, Mapping
from typing import Any

from stepwell.runtime.contents import Contents, read_contents
from stepwell.runtime.gpu.pool import require_gpu
from stepwell.runtime.machine import check_can_run
from stepwell.support.errors import ArchiveError, TargetError
from stepwell.support.index.encoding import from_json
from stepwell.support.tables import abridged, format_table

SUMMARY = "show an archive's signature, target, kernels, memory and imported symbols"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="ARCHIVE", help="from `stepwell compile`, for any platform")


def execute(arguments: argparse.Namespace) -> None:
    contents = read_contents(arguments.file)
    try:
        sections = list(_sections(contents))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ArchiveError(
            f"archive '{arguments.file}' is damaged: its index is not valid; compile it again"
        ) from None
    for title, table in sections:
        print(title)
        for line in table.splitlines():
            print(f"  {line}")


def _sections(contents: Contents) -> Iterator[tuple[str, str]]:
    manifest = contents.manifest
    target, memory = manifest["target"], manifest["memory"]
    signature = [
        (role, t["name"], t["dtype"], f"[{', '.join(str(from_json(n)) for n in t['shape'])}]")
        for role in ("input", "output")
        for t in manifest[f"{role}s"]
    ]
    if "arguments" in manifest:
        call = f"{manifest['name']}({', '.join(manifest['arguments'])})"
        signature.insert(0, ("function", call, "", ""))
    yield "Signature", format_table(signature, "<<<<")
    machine = [
        ("string", target["string"]),
        ("platform", f"{target['architecture']} {target['system']}"),
        ("cpu", target["cpu"]),
        ("features", " ".join(target["features"])),
        *([("gpu", target["gpu"]["architecture"])] if "gpu" in target else []),
        ("runs here", _runs_here(target)),
    ]
    yield "Target", format_table(machine, "<<")
    if "vta" in target:
        settings = [(key, json.dumps(value)) for key, value in target["vta"].items()]
        yield "VTA configuration", format_table(settings, "<<")
    if manifest.get("layers"):
        yield _placement(manifest["layers"], on_vta="vta" in target)
    if manifest["graph"]:
        yield _kernels(manifest["graph"])
    sizes = [
        ("parameters", f"{memory['params']:,}", "shared by all instances"),
        ("workspace", f"{memory['workspace']:,}", "for each instance"),
        ("scratch", f"{memory['scratch']:,}", "for each thread"),
        ("code", f"{contents.code_bytes:,}", contents.code_name),
    ]
    yield "Memory (bytes)", format_table(sizes, "<><")
    yield "Imported symbols", format_table([[name] for name in contents.imports], "<")


def _runs_here(target: Mapping[str, Any]) -> str:
    try:
        check_can_run(target)
        if "gpu" in target:
            require_gpu(target["gpu"])
    except TargetError as error:
        return f"no: {str(error).partition(';')[0]}"
    return "yes"


def _placement(layers: list[dict[str, str]], *, on_vta: bool) -> tuple[str, str]:
    columns = ("node", "op", "device", "why")
    rows = [[layer[column] for column in columns] for layer in layers]
    devices = [layer["device"] for layer in layers if layer["device"] != "cpu"]
    where = "VTA" if on_vta else " and ".join(dict.fromkeys(devices)) or "a back end"
    title = f"Placement ({len(devices)} of {len(layers)} layers on {where})"
    return title, format_table([columns, *rows], "<<<<")


def _kernels(graph: list[dict[str, Any]]) -> tuple[str, str]:
    kernels: dict[str, list[list[str]]] = {}
    for call in graph:
        kernels.setdefault(call["kernel"], []).append(call["nodes"])
    rows = [
        (name, len(calls), abridged(list(dict.fromkeys(n for nodes in calls for n in nodes))))
        for name, calls in kernels.items()
    ]
    title = f"Kernels ({len(kernels)}, in {len(graph)} calls)"
    return title, format_table([("kernel", "calls", "nodes"), *rows], "<><")
