"""Code for other architectures, linked by Debian's cross compilers and run under qemu-user."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import stepwell
from benchmarks.network import Network
from stepwell import StepwellError, TargetError, relay, te
from stepwell._building import build
from stepwell._c_package import CPackage
from stepwell.contrib import cc
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.pipelines import Options
from stepwell.runtime.contents import read_contents
from stepwell.runtime.symbols import imported_symbols
from stepwell.support import host
from stepwell.support.linker import Linker, what_to_install
from stepwell.support.window import Window
from stepwell.targets.target import parse_target
from stepwell.tools import cli
from tests import vta_harness
from tests.harness import (
    assert_match,
    imported,
    ints,
    normal,
    run_onnxruntime,
    single_op,
)
from tests.random_models import RandomModel
from tests.test_random_graphs import assert_near
from tests.transformers import Graph, bert


class Board(NamedTuple):
    target: str
    compiler: str
    emulator: str
    """It has no feature that the target lacks, where qemu has such a processor."""

    def require(self):
        for tool in (self.compiler, self.emulator.split()[0]):
            if not shutil.which(tool):
                advice = what_to_install(parse_target(self.target).architecture, "linux")
                pytest.skip(f"{tool} is missing; {advice}, and qemu-user")


ARM64 = "llvm -mtriple=aarch64-linux-gnu"
PYNQ = "-mtriple=armv7l-linux-gnueabihf -mcpu=cortex-a9"
RISCV = "llvm -mtriple=riscv64-linux-gnu"
BOARDS = {
    "a53": Board(
        f"{ARM64} -mcpu=cortex-a53", "aarch64-linux-gnu-gcc", "qemu-aarch64 -cpu cortex-a53"
    ),
    "a76": Board(
        f"{ARM64} -mcpu=cortex-a76", "aarch64-linux-gnu-gcc", "qemu-aarch64 -cpu cortex-a76"
    ),
    "a9": Board(f"llvm {PYNQ}", "arm-linux-gnueabihf-gcc", "qemu-arm -cpu cortex-a9"),
    "a15": Board(
        "llvm -mtriple=armv7l-linux-gnueabihf -mcpu=cortex-a15",
        "arm-linux-gnueabihf-gcc",
        "qemu-arm -cpu cortex-a15",
    ),
    "rv64gc": Board(RISCV, "riscv64-linux-gnu-gcc", "qemu-riscv64 -cpu sifive-u54"),
    "rvv": Board(
        f"{RISCV} -mattr=+v",
        "riscv64-linux-gnu-gcc",
        "qemu-riscv64 -cpu rv64,v=true,vlen=256,vext_spec=v1.0",
    ),
}


def boards(*quick):
    """The others are in the sweep."""
    cases = [
        pytest.param(b, id=n, marks=() if n in quick else pytest.mark.sweep)
        for n, b in BOARDS.items()
    ]
    return pytest.mark.parametrize("board", cases)


class Program:
    """The C library's own `main.c`, linked for a board."""

    def __init__(self, board, built, folder, *sources):
        self.board, self.built, self.folder = board, built, folder / "c"
        CPackage(self.folder, "model", None).write(built)
        files = ["main.c", "model.c", "libmodel.a", *sources]
        command = [
            board.compiler,
            *["-static"] * bool(board.emulator),
            "-o",
            "main",
            *files,
            "-lm",
            "-pthread",
        ]
        subprocess.run(command, cwd=self.folder, check=True)

    @classmethod
    def of(cls, board, model, folder, opt_level=3, **importing):
        board.require()
        module = import_model(model, weights := OnnxWeights(model, None), **importing)
        return cls(board, build(module, weights, Options(board.target, opt_level)), folder)

    def start(self, inputs, threads=3):
        command = [*self.board.emulator.split(), "./main", "-t", str(threads)]
        for k in range(len(self.built.interface["outputs"])):
            command += ["-o", f"y{k}.npy"]
        for k, array in enumerate(inputs):
            np.save(self.folder / f"x{k}.npy", array.copy(order="C"))
            command.append(f"x{k}.npy")
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=120, check=False
        )

    def run(self, inputs, threads=3):
        ended = self.start(inputs, threads)
        assert ended.returncode == 0, ended.stderr
        return [
            np.load(self.folder / f"y{k}.npy") for k in range(len(self.built.interface["outputs"]))
        ]

    @property
    def kernels(self):
        return " ".join(call["kernel"] for call in self.built.interface["graph"])


@boards("a76", "a9")
def test_a_convolutional_network(board, tmp_path):
    net = Network()
    x = net.relu(net.batch_norm(net.conv(net.input("x", [1, 3, 38, 38]), "stem", 32, 3, 2), "bn"))
    x = net.relu(net.node("Add", [x, net.conv(x, "dense", 32, 3, bias=True)]))
    x = net.conv(net.relu(net.conv(x, "depthwise", 32, 3, groups=32)), "pointwise", 22, 1)
    model = net.finish(net.classifier(net.max_pool(x, 3, 2, (1, 1, 1, 1)), "fc", 10))
    program, x = Program.of(board, model, tmp_path), normal(1, 3, 38, 38)
    assert all(name in program.kernels for name in ("winograd", "depthwise", "pool"))
    assert "pthread_create" in imported_symbols(*program.built.objects)
    actual = program.run([x])
    assert_match(actual, run_onnxruntime(model, {"x": x}), 1e-4)
    assert_match(program.run([x], threads=1), actual, tolerance=0)


@boards("a76", "a9")
def test_a_transformer_block(board, tmp_path):
    model, inputs = bert(batch=2, tokens=19, heads=2, head=24, opset=17)
    program = Program.of(board, model, tmp_path)
    assert "attend" in program.kernels
    assert_match(program.run(inputs.values()), run_onnxruntime(model, inputs), 1e-4)


@boards("a76", "a9")
def test_integers_and_halves(board, tmp_path):
    random = np.random.default_rng(0)
    g = Graph(
        19,
        image=random.integers(-128, 128, (1, 16, 9, 9), np.int8),
        halves=np.arange(2**16, dtype=np.uint16).view(np.float16),
        wide=ints(2**40 + 5, -(2**35) - 1, 7, -(2**62)),
    )
    sums = g.ConvInteger("image", random.integers(-128, 128, (20, 16, 3, 3), np.int8), pads=[1] * 4)
    singles = g.Cast("halves", to=TensorProto.FLOAT)
    rounded = g.Cast(g.Mul(singles, 1.3), to=TensorProto.FLOAT16)
    model = g.model(sums, singles, rounded, g.Div("wide", ints(3, 7, -2, 2**33 + 1)))
    actual = Program.of(board, model, tmp_path).run(g.inputs.values())
    for got, wanted in zip(actual, run_onnxruntime(model, g.inputs), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def _doubling_loop():
    """Its state grows in each pass, so its size is known only while running."""

    def declare(*names):
        kinds = {"i": (TensorProto.INT64, []), "g": (TensorProto.BOOL, [])}
        return [
            helper.make_tensor_value_info(n, *kinds.get(n[0], (TensorProto.FLOAT, [None])))
            for n in names
        ]

    nodes = [
        helper.make_node("Identity", ["go"], ["goes"]),
        helper.make_node("Tanh", ["state"], ["bent"]),
        helper.make_node("Concat", ["state", "bent"], ["longer"], axis=0),
    ]
    return helper.make_graph(nodes, "body", declare("i", "go", "state"), declare("goes", "longer"))


@boards("a9")
def test_symbolic_sizes_and_control_flow(board, tmp_path):
    g = Graph(19, x=["n", 40], trips=np.array(3), rows=ints(0, 0), size=ints(1, 1))
    y = g.MatMul("x", g.weight(40, 24))
    grown = g.Loop("trips", np.array(True), g.Reshape(y, ints(-1)), body=_doubling_loop())
    model = g.model(grown, g.Gather(y, "rows"), g.NonZero(g.Relu("x")), g.ConstantOfShape("size"))
    program = Program.of(board, model, tmp_path, dynamic=True)
    for n in (1, 67):
        inputs = {
            "x": normal(n, 40),
            "trips": np.array(n % 4),
            "rows": ints(-1, 0),
            "size": ints(n, 2),
        }
        assert_match(program.run(inputs.values()), run_onnxruntime(model, inputs))
    # Cut to 32 bits, each of these would be harmless.
    spoilers = [({"rows": ints(2**32, 0)}, "outside"), ({"size": ints(2**32 + 1, 1)}, "a size")]
    if parse_target(board.target).pointer_bytes == 4:
        spoilers.append(({"size": ints(2**15, 2**15 + 1)}, "not enough memory"))
    for spoilt, message in spoilers:
        ended = program.start((inputs | spoilt).values())
        assert ended.returncode == 1 and message in ended.stderr


@boards("a9")
def test_an_index_keeps_64_bits(board, tmp_path):
    board.require()
    start, i = 2**31 - 20, np.arange(40)
    out = te.compute(
        (40,),
        lambda i: ((i * 3**19 + start) // 7 % 1001 + te.min(i + start, 2**31)).astype("int64"),
    )
    function = stepwell.build(te.create_schedule(out.op), [out], board.target)
    (actual,) = Program(board, function._built, tmp_path).run([])
    np.testing.assert_array_equal(
        actual, (i * 3**19 + start) // 7 % 1001 + np.minimum(i + start, 2**31)
    )


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(300))
def test_random_models(seed, tmp_path):
    made, board = RandomModel(seed), list(BOARDS.values())[(2, 0, 2, 4, 5)[seed % 5]]
    program = Program.of(board, made.model, tmp_path, opt_level=3 if seed % 4 else 0)
    assert_near(program.run(made.inputs.values()), made.expected, board.target)
    for node, spoilt in made.spoilers:
        assert re.search(
            f"'{node}'.*outside", program.start((made.inputs | spoilt).values()).stderr
        )


VTA_RUNTIME = {
    *("VTATLSCommandHandle", "VTABufferCPUPtr", "VTALoadBuffer2D", "VTAStoreBuffer2D"),
    *("VTAPushGEMMOp", "VTAPushALUOp", "VTAUopLoopBegin", "VTAUopLoopEnd", "VTAUopPush"),
    *("VTADepPush", "VTADepPop", "VTASynchronize"),
}


def test_code_for_the_pynq_needs_only_what_the_board_has(tmp_path, monkeypatch):
    (board := BOARDS["a9"]).require()
    graph, logs = vta_harness.Graph(), []
    module = graph.finish(graph.conv(graph.input(1, 16, 8, 8), 16, [Window(3, 1, 1, 1, 1)] * 2))
    for machine, target in ((Board("llvm", "cc", ""), "vta"), (board, f"vta {PYNQ}")):
        built = build(module.clone(), graph.weights, Options(target))
        monkeypatch.setenv("VTA_LOG", str(log := tmp_path / f"{len(logs)}.log"))
        Program(machine, built, tmp_path, Path(__file__).with_name("vta_stand_in.c")).run(
            graph.inputs
        )
        logs.append(log.read_text())
    assert logs[0] == logs[1] and "VTAPushGEMMOp" in logs[0]  # so C sees the same arguments

    def output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    provided = set(VTA_RUNTIME)
    for library, flags in (("libc.so.6", "-D"), ("libm.so.6", "-D"), ("libgcc.a", "-g")):
        path = output(board.compiler, f"-print-file-name={library}").strip()
        listing = output(board.compiler.replace("gcc", "nm"), flags, "--defined-only", path)
        provided |= set(re.findall(r"^\w+ \w (\w+)", listing, re.M))
    assert VTA_RUNTIME < set(imported_symbols(*built.objects)) <= provided


def small_library(target):
    return relay.build(relay.frontend.from_onnx(single_op("Relu", normal(8))[0])[0], target)


@pytest.mark.parametrize("name", ["a53", "a9", "rv64gc"])
def test_linking_with_a_cross_compiler(name, tmp_path):
    (board := BOARDS[name]).require()
    library, path = small_library(board.target), tmp_path / "m.so"
    strict = ["-Wl,--no-undefined,--fatal-warnings,-z,text"]
    library._built.export(path, linker=Linker(options=strict))
    assert "pthread_create" in read_contents(path).imports
    assert b"libgcc_s" not in path.read_bytes()
    if parse_target(board.target).architecture != host.architecture():
        with pytest.raises(StepwellError, match=f"'cc' is for {host.architecture()}.*install gcc-"):
            library._built.export(tmp_path / "m.tar", linker=Linker("cc"))
    assert [file.name for file in tmp_path.iterdir()] == ["m.so"]


def test_linking_from_the_command_line(tmp_path, monkeypatch):
    (board := BOARDS["a53"]).require()
    monkeypatch.chdir(tmp_path)
    onnx.save(single_op("Relu", normal(8))[0], "m.onnx")
    command = ["compile", "m.onnx", "--target", board.target, "-o"]
    naming = ["--cross-compiler", board.compiler, "--cross-compiler-options=-Wl,-soname,marked"]
    assert cli.main([*command, "m.tar", *naming]) == cli.main([*command, "m.so"]) == 0
    with tarfile.open("m.tar") as tar:
        linked = tar.extractfile("mod.so").read()
    assert b"marked" in linked
    for library in (linked, Path("m.so").read_bytes()):
        assert library[:4] + library[16:20] == b"\x7fELF\x03\x00\xb7\x00"  # shared, for AArch64


def test_the_ways_to_name_a_compiler(tmp_path):
    (board := BOARDS["a9"]).require()
    out = te.compute((4,), lambda i: i)
    function, path = (
        stepwell.build(te.create_schedule(out.op), [out], board.target),
        tmp_path / "f.so",
    )

    def own(output, objects, options=()):
        cc.create_shared(output, objects, options, board.compiler)

    marker = ["-Wl,-soname,marked"]
    for arguments in (
        {"cc": board.compiler, "options": marker},
        {"fcompile": cc.cross_compiler(board.compiler, marker)},
        {"fcompile": cc.create_shared, "options": marker},
        {"fcompile": cc.cross_compiler(own), "options": marker},
    ):
        function.export_library(path, **arguments)
        assert b"marked" in path.read_bytes() and read_contents(path).imports
        path.unlink()
    with pytest.raises(StepwellError, match=r"(?s)could not link.*absent"):
        function.export_library(tmp_path / "f.tar", cc=board.compiler, options=["-labsent"])


def test_without_a_cross_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    built = small_library(f"llvm {PYNQ}")._built
    built.export(path := tmp_path / "m.tar")
    assert {"calloc", "pthread_create"} <= set(read_contents(path).imports)
    packages = "install gcc-arm-linux-gnueabihf and libc6-dev-armhf-cross"
    with pytest.raises(StepwellError, match=f"--cross-compiler.*{packages}"):
        built.export(tmp_path / "m.so")
    with pytest.raises(StepwellError, match=f"cannot find the C compiler 'absent-gcc'.*{packages}"):
        built.export(path, linker=Linker("absent-gcc"))


@pytest.mark.parametrize(
    ("shape", "what"), [([2**29], "2 GiB in one"), ([3, 2**27], "4.5 GiB in all")]
)
def test_more_than_a_32_bit_machine_can_address_is_refused(shape, what):
    g = Graph(a=shape, b=shape)
    with pytest.raises(TargetError, match=what):
        build(*imported(g.model(g.Add("a", "b"))), Options(f"llvm {PYNQ}"))


@pytest.mark.parametrize(
    ("options", "architecture", "features"),
    [
        ("-device=arm_cpu -mtriple=armv7l-linux-gnueabihf -mattr=+neon", "armv7", "neon vfp3"),
        (
            "-keys=arm_cpu,cpu -model=pynq -mtriple=armv7a-linux-eabi -mfloat-abi=hard",
            "armv7",
            "neon vfp3",
        ),
        (
            "-mtriple=armv7-none-linux-gnueabihf -mcpu=cortex-a7",
            "armv7",
            "hwdiv-arm neon vfp3 vfp4",
        ),
        (
            "-mtriple=riscv64-unknown-linux-gnu -mcpu=sifive-u54 -mabi=lp64d -mattr=+64bit,+m",
            "riscv64",
            "64bit a c d f m",
        ),
    ],
)
def test_tvms_spellings(options, architecture, features):
    target = parse_target(f"llvm {options}")
    assert (target.architecture, target.features) == (architecture, set(features.split()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-mtriple=armv7a-linux-gnueabi", "only hard-float"),
        (f"{PYNQ} -mfloat-abi=soft", "use hard"),
        (f"{PYNQ} -mattr=-vfp3", "without vfp3"),
        ("-mtriple=armv6l-linux-gnueabihf", "unsupported triple"),
        ("-mtriple=armv7-apple-darwin", "unsupported triple"),
        ("-mtriple=riscv64-linux-gnu -mabi=lp64", "use lp64d"),
        ("-mtriple=x86_64-linux-gnu -mcpu=cortex-a9", "add -mtriple=armv7l-linux-gnueabihf"),
        ("-device=mali", "use cpu or arm_cpu"),
    ],
)
def test_targets_that_are_refused(options, message):
    with pytest.raises(TargetError, match=message):
        parse_target(f"llvm {options}")


@pytest.mark.parametrize(
    ("cpuinfo", "runs", "refuses"),
    [
        ("Features\t: half thumb fastmult vfp edsp neon vfpv3 tls vfpd32", "a9", "a15"),
        ("Features\t: fp asimd evtstrm crc32 cpuid", "a15", "a76"),
        ("hart\t\t: 1\nisa\t\t: rv64imafdc_zicsr_zve32f_svpbmt", "rv64gc", "rvv"),
        ("isa\t\t: rv64imafdcvsu", "rvv", "a9"),
    ],
)
def test_a_board_knows_its_features(cpuinfo, runs, refuses):
    features = host.features_in(f"processor\t: 0\n{cpuinfo}\n")
    assert parse_target(BOARDS[runs].target).features <= features
    assert not parse_target(BOARDS[refuses].target).features <= features
