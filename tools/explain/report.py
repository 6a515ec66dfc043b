"""Compiling a model under observation, and gathering what the page shows as JSON data."""

import dataclasses
import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell import __version__
from stepwell._building import Build, build
from stepwell._device_sources import ASSEMBLY, SOURCE, cut_device_text, device_text
from stepwell.dialects import relay, te
from stepwell.dialects.module import entry_of, functions, is_private, target_of
from stepwell.dialects.te.flops import count_flops
from stepwell.lowering.host import is_graph
from stepwell.lowering.llvm.codegen import assembly
from stepwell.lowering.llvm.emit import native_op
from stepwell.lowering.pipelines import Level, Observer, Options, level_of
from stepwell.reference import Weights
from stepwell.runtime.executable import Instance
from stepwell.runtime.machine import check_can_run
from stepwell.support.errors import IRError, RunError, TargetError
from stepwell.tools.explain.accelerator import simulate
from stepwell.tools.explain.changes import changed_lines
from stepwell.tools.explain.graph import Vertex, vertices_of
from stepwell.tools.explain.layout import BOX_WIDTH, lay_out
from stepwell.tools.explain.listings import (
    GRAPH,
    Listing,
    split_assembly,
    split_module,
    split_schedule,
)
from stepwell.tools.explain.onnx_nodes import describe_nodes
from stepwell.tools.explain.speed import measure_calls, measure_peak

Json = dict[str, Any]


class _Recorder(Observer):
    def __init__(self) -> None:
        self.passes: list[Json] = []
        self.levels: dict[Level, dict[str, Listing]] = {}
        self.vertices: list[Vertex] = []
        self.ops: dict[str, list[str]] = {}
        self.flops: dict[str, int | None] = {}
        self.texts: dict[str, int] = {}
        self._listings: dict[str, Listing] = {}

    def number(self, text: str) -> int:
        """The page holds each text once, though one pass's result is the next one's input."""
        return self.texts.setdefault(text, len(self.texts))

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        before, self._listings = self._listings, split_module(module)
        changes = {
            owner: self._change(before.get(owner), listing)
            for owner, listing in self._listings.items()
            if listing != before.get(owner)
        }
        self.passes.append(
            {
                "name": step.name,
                "summary": " ".join((inspect.getdoc(step) or "").split("\n\n")[0].split()),
                "towards": Level(max(self.levels) + 1).name,
                "changes": list(changes.items()),
            }
        )

    def _change(self, before: Listing | None, after: Listing) -> Json:
        old_text, old_counts = before or ("", dict[str, int]())
        return {
            "before": self.number(old_text),
            "after": self.number(after.text),
            "hunks": changed_lines(old_text, after.text),
            "counts": [
                (name, old_counts.get(name, 0), after.counts[name])
                for name in sorted({*old_counts, *after.counts})
            ],
        }

    def at_level(self, level: Level, module: ModuleOp) -> None:
        self.levels[level] = self._listings = self._listings or split_module(module)
        if level not in (Level.FUSED, Level.TE):
            return
        for kernel in filter(is_private, functions(module)):
            name, ops = kernel.sym_name.data, list(kernel.body.block.ops)
            fused = [op.name for op in ops if isinstance(op, relay.RelayOp) and op.operands]
            stages = [op.label for op in ops if isinstance(op, te.StageOp)]
            self.ops.setdefault(name, [op.removeprefix("relay.") for op in fused] or stages)
            if level is Level.TE:
                self.flops[name] = count_flops(kernel)
        if level is Level.TE:
            self.vertices = vertices_of(entry_of(module))

    def kernel(self, name: str, native: dict[str, str], on_vta: bool) -> Json:
        def at(level: Level) -> str:
            listing = self.levels.get(level, {}).get(name)
            return "" if listing is None else listing.text

        stages, schedule = split_schedule(at(Level.TE))
        code = {
            "relay": at(Level.FUSED),
            "te": stages,
            "schedule": schedule,
            "tir": at(Level.TIR),
            **({"vta": at(Level.VTA)} if on_vta else {}),
            "low-tir": at(Level.LOW_TIR),
            "ll": at(Level.LLVM),
            **native,
        }
        return {
            "name": name,
            "ops": self.ops.get(name, ["call"]),  # of a recursive function
            "flops": self.flops.get(name),
            "code": {key: self.number(text) for key, text in code.items()},
        }


def _native_code(module: ModuleOp, kernels: Iterable[str]) -> dict[str, dict[str, str]]:
    """Each kernel's assembly. A GPU's source takes the place of the host's LLVM IR."""
    if (gpu := (target := target_of(module)).gpu) is None:
        instructions = split_assembly(assembly(native_op(module).text.data, target))
        return {name: {"asm": instructions.get(name, "")} for name in kernels}
    texts = {
        "cu" if gpu.kind == "cuda" else "ll": device_text(module, SOURCE),
        "asm": device_text(module, ASSEMBLY).expandtabs(2),
    }
    return {
        name: {pane: cut_device_text(module, text, [name]) for pane, text in texts.items()}
        for name in kernels
    }


def _speed(built: Build) -> Json:
    if built.interface.get("symbols"):
        return {"missing": "The inputs' shapes are not fixed; choose some with --input-shapes."}
    try:
        check_can_run(built.interface["target"])
        instance = Instance(built.load())
        if built.target.vta is not None:
            return simulate(instance)
        seconds, runs = measure_calls(instance)
    except TargetError as error:
        return {"missing": f"This machine cannot run the code: {error}."}
    except RunError as error:
        return {"missing": f"The model fails on made-up inputs: {error}."}
    if built.target.gpu is not None:
        return {"seconds": seconds, "runs": runs}
    threads = instance.pool.threads
    del instance  # its workers would spin on the cores that the peak needs
    peak = measure_peak(built.target, threads)
    return {"seconds": seconds, "runs": runs, "threads": threads, "peak": peak}


def make_report(path: str, module: ModuleOp, weights: Weights, options: Options) -> Json:
    """Lowers `module`, which was read from `path`, in place."""
    if level_of(module) > Level.TE or not is_graph(entry_of(module)):
        raise IRError(
            f"'{path}' has no graph of tensors to explain; give an ONNX model, or a model's IR "
            "at the relay, fused or te level"
        )
    nodes = [] if Path(path).suffix.lower() == ".mlir" else describe_nodes(path)
    recorder = _Recorder()
    built = build(module, weights, dataclasses.replace(options, observers=(recorder,)))
    vertices = recorder.vertices
    called = dict.fromkeys(vertex.name for vertex in vertices if vertex.kind == "call")
    graph = built.interface["graph"]
    on_vta = {call["kernel"] for call in graph if call.get("device") == "vta"}
    native, gpu = _native_code(module, called), built.target.gpu
    kernels = [recorder.kernel(name, native[name], name in on_vta) for name in called]
    layout = lay_out([vertex.sources for vertex in vertices])
    return {
        "version": __version__,
        "model": Path(path).name,
        "target": built.target.text,
        "processor": gpu.architecture if gpu else built.target.cpu,
        "gpu": gpu and gpu.kind,
        "vta": built.target.vta is not None,
        "layers": built.interface.get("layers", []),
        "devices": [call.get("device", "cpu") for call in graph],
        "optLevel": options.opt_level,
        "memory": built.interface["memory"],
        "speed": _speed(built),
        "nodes": nodes,
        "vertices": [
            {**vertex._asdict(), "row": row, "x": x}
            for vertex, row, x in zip(vertices, layout.rows, layout.centres, strict=True)
        ],
        "edges": [edge._asdict() for edge in layout.edges],
        "boxWidth": BOX_WIDTH,
        "graphOwner": GRAPH,
        "kernels": kernels,
        "passes": recorder.passes,
        "texts": list(recorder.texts),
    }
