"""`stepwell explain`: the data that it gathers, and the page in a real browser."""

import itertools
import json
import os
import random
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import onnx
import pytest

from benchmarks.network import Network
from stepwell._building import build
from stepwell.dialects.module import functions
from stepwell.dialects.te.flops import count_flops
from stepwell.lowering.llvm.codegen import assembly
from stepwell.lowering.llvm.emit import native_op
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.support import host
from stepwell.targets.target import parse_target
from stepwell.tools import cli, opt
from stepwell.tools.explain import page
from stepwell.tools.explain.accelerator import SLICES
from stepwell.tools.explain.changes import changed_lines
from stepwell.tools.explain.layout import BOX_WIDTH, lay_out
from stepwell.tools.explain.speed import PEAK_STEPS, peak_loop
from tests.harness import TARGETS, imported, normal, parsed, run_executable, single_op
from tests.test_vta_tools import layers_for_vta

SCRIPT = "</script><img src=x onerror=\"document.title='run'\">"
COMMENT = "<!--<script> $data &amp; \u2028 \u5c42"
INPUT = "<svg onload=alert(1)>"
FOREIGN = "aarch64" if host.architecture() == "x86_64" else "x86_64"
CHROMIUM = shutil.which("chromium")
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


def residual_network():
    """`first` and `second` share a kernel, and a residual passes both."""
    net = Network()
    stem = net.relu(net.conv(net.input(INPUT, [1, 3, 6, 6]), SCRIPT, 16, 3))
    x = net.relu(net.conv(net.relu(net.conv(stem, "first", 16, 1)), "second", 16, 1))
    x = net.node("Add", [net.conv(x, COMMENT, 16, 1), stem], "__proto__")
    return net.finish(net.node("Flatten", [x], "flat"))


def data_of(text):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


def explain(model, *flags):
    output = Path(model).with_suffix(".html")
    assert cli.main(["explain", str(model), "-o", str(output), *flags]) == 0
    return output.read_text("utf-8")


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    onnx.save(residual_network(), model := tmp_path_factory.mktemp("explained") / "<b>m.onnx")
    return explain(model)


@pytest.fixture
def report(text):
    return data_of(text)


def call_of(report, node):
    return next(vertex for vertex in report["vertices"] if node in vertex["nodes"])


def kernel_of(report, node):
    return next(k for k in report["kernels"] if k["name"] == call_of(report, node)["name"])


def code_of(report, kernel):
    return {key: report["texts"][number] for key, number in kernel["code"].items()}


def test_the_graph_has_the_models_edges_and_fusion_groups(report):
    stem, last = call_of(report, SCRIPT), call_of(report, COMMENT)
    sources = [report["vertices"][source] for source in last["sources"]]
    assert sources == [call_of(report, "second"), stem]
    assert kernel_of(report, "first") == kernel_of(report, "second")
    assert kernel_of(report, "__proto__")["ops"] == ["packed_conv", "add"]
    ends = [(v["kind"], v["name"]) for v in report["vertices"] if v["kind"] != "call"]
    assert ends == [("input", INPUT), ("output", "flat")]


def test_each_kernel_has_its_own_code_at_every_level(report):
    for kernel in report["kernels"]:
        code = code_of(report, kernel)
        assert code.pop("schedule").startswith("te.schedule {")
        assert "te.compute" in code["te"] and "te.schedule" not in code["te"]
        for listing in code.values():
            assert set(re.findall(r"fused_\w+", listing)) == {kernel["name"]}


def test_the_passes_account_for_every_change(report):
    pipeline = [step.name for level in list(Level)[1:] for step in Options().passes_to(level)]
    assert [step["name"] for step in report["passes"]] == pipeline
    latest = {}
    for step in report["passes"]:
        for owner, change in step["changes"]:
            assert change["before"] == latest.get(owner, change["before"]) != change["after"]
            assert change["hunks"]
            latest[owner] = change["after"]
    assert all(latest[kernel["name"]] == kernel["code"]["ll"] for kernel in report["kernels"])
    packing = dict(report["passes"][pipeline.index("relay-pack-layouts")]["changes"])
    counts = packing[report["graphOwner"]]["counts"]
    assert ["relay.conv", 4, 0] in counts and ["relay.packed_conv", 0, 4] in counts


def test_a_diff_ignores_renumbering_but_not_other_operands():
    before = "%0 = a %in0\n%1 = b %0, %i_1\n%2 = c %in0"
    after = "%0 = new\n%1 = a %in0\n%2 = b %1, %i_2\n%3 = c %in1"
    assert changed_lines(before, after) == [(0, 0, 0, 1), (2, 3, 3, 4)]
    assert changed_lines("a\nb %0", "a\nb %1") == [(1, 2, 1, 2)]


def test_every_call_is_timed_and_its_work_counted(report):
    calls = [vertex for vertex in report["vertices"] if vertex["kind"] == "call"]
    assert len(report["speed"]["seconds"]) == len(calls)
    assert min(report["speed"]["seconds"]) > 0 and report["speed"]["peak"] > 0
    assert kernel_of(report, SCRIPT)["flops"] == 16 * 6 * 6 * (2 * 3 * 3 * 3 + 1)


@pytest.mark.parametrize(
    ("op", "operands", "flops"),
    [
        ("MatMul", [normal(3, 5), normal(5, 7)], 2 * 3 * 5 * 7),
        ("Transpose", [normal(3, 5)], 0),
        ("Add", [np.arange(4), np.arange(4)], 0),
    ],
)
def test_only_floating_point_arithmetic_is_work(op, operands, flops):
    module, _ = imported(single_op(op, *operands, variable=2)[0])
    lower(module, Level.TE, Options(opt_level=1))
    assert count_flops(functions(module)[0]) == flops


@pytest.mark.parametrize("name", TARGETS)
def test_the_peak_loop_does_the_work_it_claims_in_registers(name):
    target = parse_target(name)
    executable = build(module := parsed(peak_loop(target, 1)), {}, Options(name)).load()
    x = np.arange(np.prod(shape := executable.inputs[0].shape), dtype=np.float32).reshape(shape)
    (y,) = run_executable(executable, [x, np.ones(executable.inputs[1].shape, np.float32)])
    np.testing.assert_array_equal(y, x + PEAK_STEPS)
    blocks = re.split(r"\n\.?LBB\w+:", assembly(native_op(module).text.data, target))
    arithmetic = re.compile(r"^\t(?:vfmadd|fmla|v?mulps).*", re.MULTILINE)
    inner = max(blocks, key=lambda block: len(arithmetic.findall(block)))
    inner = re.split(r"\n\t(?:j|b\.|cb)", inner)[0]
    assert len(arithmetic.findall(inner)) >= shape[1] and not re.search(r"[(\[]", inner)


@pytest.mark.parametrize("seed", range(30))
def test_no_box_overlaps_a_box_or_an_edge(seed):
    rng = random.Random(seed)
    sources = [rng.sample(range(v), min(v, rng.choice([0, 1, 1, 1, 2, 3]))) for v in range(40)]
    rows, centres, edges = lay_out(sources)
    assert sorted(e[:2] for e in edges) == sorted((s, v) for v in range(40) for s in sources[v])
    spans = list(zip(rows, centres, itertools.repeat(BOX_WIDTH)))
    for source, target, lane in edges:
        assert rows[source] < rows[target]
        spans += [(row, lane, 4) for row in range(rows[source] + 1, rows[target])]
    for (row, x, width), (other_row, other_x, other_width) in itertools.combinations(spans, 2):
        assert row != other_row or abs(x - other_x) > (width + other_width) / 2


def test_the_longest_path_is_straight():
    layout = lay_out([[], [0], [0], [2], [3, 1], [4], [5, 4]])
    assert len({layout.centres[vertex] for vertex in (0, 2, 3, 4, 5, 6)}) == 1


@pytest.mark.parametrize("system", ["linux-gnu", "apple-darwin"])
def test_code_for_another_machine_is_shown_without_times(tmp_path, system):
    onnx.save(single_op("Sqrt", normal(64))[0], tmp_path / "m.onnx")
    target = f"llvm -mtriple={FOREIGN}-{system}"
    report = data_of(explain(tmp_path / "m.onnx", "--target", target, "-O", "1"))
    assert list(report["speed"]) == ["missing"] and FOREIGN in report["speed"]["missing"]
    assert (report["target"], report["optLevel"]) == (target, 1)
    instructions = code_of(report, kernel_of(report, "layer"))["asm"]
    assert re.search(r"^  \w*sqrt", instructions, re.MULTILINE)
    assert "stepwell_run" not in instructions


def test_ir_is_explained_down_to_te_and_refused_below(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    net = Network()
    onnx.save(net.finish(net.relu(net.input("x", ["N", 8]))), "m.onnx")
    shapes = ["--input-shapes", "x:[3,8]"]
    assert data_of(explain("m.onnx", *shapes))["kernels"][0]["flops"] == 24
    for level in ("te", "tir"):
        assert opt.main(["m.onnx", *shapes, "-p", f"to-{level}", "-o", f"{level}.mlir"]) == 0
    report = data_of(explain("te.mlir"))
    code = code_of(report, report["kernels"][0])
    assert not code["relay"] and "maximumf" in code["te"] and code["asm"]
    for arguments, message in (
        (["tir.mlir"], "no graph of tensors"),
        (["te.mlir", "-o", "te.mlir"], "would overwrite"),
        (["te.mlir", "-o", "absent/r.html"], "no folder"),
        (["te.mlir", "-O", "7"], "must be 0 to 3"),
    ):
        assert cli.main(["explain", *arguments]) == 1
        assert message in capsys.readouterr().err
    assert not Path("report.html").exists()


class Dom(HTMLParser):
    """Each element of a page, as a dictionary of its attributes, `tag` and `text`."""

    def __init__(self, text):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append(element := {**dict(attributes), "tag": tag, "text": ""})
        if tag not in ("meta", "input", "img"):
            self._open.append(element)

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data

    def texts(self, key, value):
        return [element["text"] for element in self.elements if element.get(key) == value]


def test_the_file_refers_to_nothing_and_names_add_no_markup(text):
    dom = Dom(text)
    assert len(dom.texts("tag", "script")) == 2 and not dom.texts("tag", "img")
    assert not any({"src", "href"} & set(element) for element in dom.elements)
    assert any("default-src 'none'" in element.get("content", "") for element in dom.elements)


@pytest.fixture
def browse(tmp_path):
    def dom_of(text, **state):
        (path := tmp_path / "page.html").write_text(text, "utf-8")
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
        flags += " --disable-background-networking --disable-component-update"
        flags += " --no-sandbox" * (os.geteuid() == 0)
        flags += " --enable-logging=stderr --window-size=1600,1000 --dump-dom"
        profile, url = f"--user-data-dir={tmp_path / 'new'}", f"{path.as_uri()}#{urlencode(state)}"
        done = subprocess.run(
            [CHROMIUM, *flags.split(), profile, url], capture_output=True, check=True, timeout=120
        )
        assert b"CONSOLE" not in done.stderr, "the script failed, or the policy blocked something"
        return Dom(done.stdout.decode())

    return dom_of


@needs_browser
def test_the_page_shows_the_chosen_kernel_with_names_as_text(text, report, browse):
    dom, kernel = browse(text, node=SCRIPT, q="<"), kernel_of(report, SCRIPT)
    assert dom.texts("tag", "h2") == [kernel["name"]]
    assert dom.texts("tag", "h1") == ["<b>m.onnx"]
    assert dom.texts("tag", "title")[0] == "<b>m.onnx · Stepwell"
    assert [len(dom.texts("tag", tag)) for tag in ("img", "svg", "script")] == [0, 1, 2]
    assert SCRIPT in dom.texts("data-pane", "onnx")[0] and INPUT in dom.texts("class", "input")[0]
    assert SCRIPT in (matches := dom.texts("id", "matches")[0]) and COMMENT in matches
    assert "first" not in matches
    for key, listing in code_of(report, kernel).items():
        if key != "low-tir":
            assert "".join(listing.split("\n")[:20]) in dom.texts("data-pane", key)[0]
    calls = [vertex for vertex in report["vertices"] if vertex["kind"] == "call"]
    rate = kernel["flops"] / report["speed"]["seconds"][calls.index(call_of(report, SCRIPT))]
    shown = re.search(r"GFLOP/s([\d.]+)of peak([\d.]+)%", dom.texts("id", "kernel")[0])
    assert float(shown[1]) == pytest.approx(rate / 1e9, rel=0.01)
    assert float(shown[2]) == pytest.approx(100 * rate / report["speed"]["peak"], abs=0.51)


@needs_browser
def test_clicks_choose_a_kernel_and_a_pass(report, browse, monkeypatch):
    clicks = """
    for (const [selector, text] of [[".call", "second"], ["#views button", "Passes"],
                                    [".item", "tir-contract"]]) {
      [...document.querySelectorAll(selector)].find((e) => e.textContent.includes(text))
        .dispatchEvent(new MouseEvent("click"));
    }
    """
    asset = page._asset
    monkeypatch.setattr(page, "_asset", lambda name: asset(name) + clicks * (name == "page.js"))
    dom = browse(page.render_page({**report, "speed": {"missing": "It is for another CPU."}}))
    assert dom.texts("tag", "h2") == [kernel_of(report, "second")["name"]]
    assert dom.texts("class", "chip chosen") == ["second"]
    assert dom.texts("class", "chip") == ["first"]
    assert any("arith.mulf" in line for line in dom.texts("class", "removed"))
    assert all("tir.muladd" in line for line in dom.texts("class", "added"))
    assert [row.rstrip("0123456789") for row in dom.texts("class", "more")] == ["tir.muladd"]
    assert dom.texts("id", "timeline") == ["No times. It is for another CPU."]
    assert "GFLOP/s" not in dom.texts("tag", "main")[0] + dom.texts("tag", "header")[0]


@pytest.fixture(scope="module")
def vta_text(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vta")
    onnx.save(layers_for_vta(), folder / "m.onnx")
    np.savez(samples := folder / "samples.npz", data=normal(2, 3, 8, 8))
    return explain(
        folder / "m.onnx", "--target", "vta", "--calibration", str(samples), "--keep-on-cpu", "last"
    )


def cost_of(report, node):
    calls = [vertex for vertex in report["vertices"] if vertex["kind"] == "call"]
    return report["speed"]["costs"][calls.index(call_of(report, node))]


def test_a_kernel_on_vta_has_its_level_its_cost_and_a_bounded_timeline(vta_text):
    report = data_of(vta_text)
    code, cost = code_of(report, kernel_of(report, "wide")), cost_of(report, "wide")
    assert "vta.gemm" in code["vta"] and "vta.gemm" not in code["tir"]
    assert "VTAUopPush" in code["ll"], "what is outlined from a kernel belongs to it"
    assert cost["utilisation"] * cost["cycles"] == pytest.approx(8 * 8 * 3 * 3 * 2)
    for module in cost["modules"]:
        assert len(module["track"]) == SLICES
        assert np.mean(list(map(int, module["track"]))) / 9 == pytest.approx(
            module["busy"], abs=0.02
        )
    assert cost_of(report, "last") is None and "vta" not in kernel_of(report, "last")["code"]


@needs_browser
def test_the_page_shows_the_placement_and_the_modules(vta_text, browse):
    cost = cost_of(data_of(vta_text), "wide")
    dom = browse(vta_text, node="wide")
    assert "vta.load" in dom.texts("data-pane", "vta")[0]
    assert f"VTA cycles{cost['cycles']:,}" in dom.texts("id", "kernel")[0]
    for module in cost["modules"]:
        assert dom.texts("class", f"track {module['name']}")
    dom = browse(vta_text, node="last", view="layers")
    assert dom.texts("id", "modules") == [""]
    assert any(row.startswith("lastconvcpu") for row in dom.texts("class", "cpu chosen"))
    assert f"wideconvvta{cost['cycles']:,}" in dom.texts("data-pane", "layers")[0]
