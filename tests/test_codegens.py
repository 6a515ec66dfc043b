"""Back ends from outside: finding them, partitioning for them, and running their code."""

import os
import random
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import stepwell
from stepwell import codegen, reference, relay
from stepwell._building import build
from stepwell.codegen import op, weight, wildcard
from stepwell.contrib import graph_executor
from stepwell.dialects.external import external_code_of, is_external, matches_in
from stepwell.dialects.module import entry_of, functions
from stepwell.dialects.relay import CallOp
from stepwell.dialects.text import default_context, print_module
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.passes.relay import external_backends
from stepwell.passes.relay.match_patterns import MatchPatternsPass
from stepwell.passes.relay.merge_regions import MergeRegionsPass
from stepwell.runtime.symbols import imported_symbols
from stepwell.runtime.trials import kernels
from stepwell.support.linker import Linker
from stepwell.targets.composite import split_target
from stepwell.tools import cli
from tests.harness import (
    assert_match,
    imported,
    ints,
    normal,
    parsed,
    run_compiled,
    run_executable,
    run_onnxruntime,
)
from tests.transformers import Graph, bert, dense

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples/cblas_backend"
T = "!relay.tensor<16xf32>"

pytestmark = pytest.mark.skipif(not shutil.which(Linker().command[0]), reason="needs a C compiler")


@pytest.fixture(autouse=True)
def toy_backends(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/plugins")
    monkeypatch.setattr(external_backends, "_known", {})


@pytest.fixture(scope="module")
def example_site(tmp_path_factory):
    """The example as pip would install it."""
    site = tmp_path_factory.mktemp("site")
    (site / "probe.c").write_text("#include <cblas.h>\nvoid *probe = cblas_sgemm;\n")
    try:
        flags = os.environ.get("STEPWELL_CBLAS_LIBS", "-lopenblas").split()
        Linker().link_shared([str(site / "probe.c"), *flags])
    except stepwell.StepwellError:
        pytest.skip("needs a CBLAS, such as Debian's libopenblas-dev")
    settings = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())
    for name in settings["tool"]["setuptools"]["py-modules"]:
        shutil.copy(EXAMPLE / f"{name}.py", site)
    (info := site / "stepwell_cblas-0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {settings['project']['name']}\nVersion: 0\n")
    ((group, points),) = settings["project"]["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {place}" for name, place in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return site


@pytest.fixture
def cblas(example_site, monkeypatch):
    monkeypatch.syspath_prepend(example_site)


def mlp():
    g = Graph(x=normal(5, 12))
    y = g.Relu(g.Gemm("x", g.weight(40, 12), g.weight(40), transB=1))
    y = g.Relu(dense(g, y, 40, 300))
    return g.model(g.Softmax(dense(g, y, 300, 7))), g.inputs


def checked(model, inputs, target):
    """The build, once it has matched ONNX Runtime."""
    built = build(*imported(model), Options(target))
    actual = run_executable(built.load(), list(inputs.values()))
    assert_match(actual, run_onnxruntime(model, inputs))
    return built


def devices(built):
    return [layer["device"] for layer in built.interface["layers"]]


def command(capsys, *words, status=0):
    assert cli.main(list(map(str, words))) == status
    return "".join(capsys.readouterr())


def test_an_archive_imports_sgemm_and_runs_without_the_back_end(cblas, tmp_path, capsys):
    model, inputs = mlp()
    onnx.save(model, path := tmp_path / "mlp.onnx")
    np.savez(tmp_path / "in.npz", **inputs)
    archive = tmp_path / "mlp.tar"
    printed = command(capsys, "compile", path, "--target", "cblas, llvm", "-o", archive)
    assert printed.count("pattern dense") == 3 and "transpose+matmul+add+relu" in printed
    with tarfile.open(archive) as members:
        assert "cblas_sgemm" in imported_symbols(members.extractfile("mod.so").read())
    assert "3 of 3 layers on cblas" in command(capsys, "inspect", archive)
    script = (
        "import sys; from importlib.util import find_spec; from stepwell.tools.cli import main\n"
        "assert not find_spec('stepwell_cblas'); sys.exit(main(sys.argv[1:]))"
    )
    words = ["run", archive, "--inputs", "in.npz", "-o", "out.npz", "--profile"]
    ran = subprocess.run(
        [sys.executable, "-c", script, *words],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0 and "cblas_dense_dense_dense" in ran.stdout, ran.stderr
    assert_match(list(np.load(tmp_path / "out.npz").values()), run_onnxruntime(model, inputs))


def test_a_transformer_block(cblas):
    built = checked(*bert(2, 6, 2, 8, 17), "cblas, llvm")
    assert devices(built).count("cblas") == 8
    assert built.libraries and built.interface["libraries"] == list(built.libraries)


def test_transposes_batches_and_biases(cblas):
    shapes = {"a": (2, 1, 4, 3), "b": (5, 6, 4), "m": (3, 4), "v": (4,), "r": (2, 5, 3, 6)}
    g = Graph(**{name: normal(*shape, seed=k) for k, (name, shape) in enumerate(shapes.items())})
    a, b = g.Transpose("a", perm=[0, 1, 3, 2]), g.Transpose("b", perm=[0, 2, 1])
    outputs = [
        g.Add(g.MatMul(a, b), "r"),
        g.Relu(g.Add(g.MatMul("b", g.weight(1, 1, 4, 2)), g.weight(5, 1, 1))),
        g.Add(g.MatMul("m", g.Transpose("m")), 0.5),
        g.Add(g.MatMul("m", g.weight(4, 1)), g.weight(3, 8)),  # wider than the product
        g.MatMul(g.Transpose("b", perm=[1, 0, 2]), "v"),
        g.MatMul(g.Cast("m", to=11), np.ones((4, 2))),
    ]
    built = checked(g.model(*outputs), g.inputs, "cblas, llvm")
    assert devices(built) == ["cblas"] * 5 + ["cpu"]


def test_from_python_with_an_instance_for_each_thread(cblas):
    model, _ = mlp()
    mod, params = relay.frontend.from_onnx(model)
    partitioned = codegen.partition_for(mod, "cblas")
    assert "stepwell.backend" in str(partitioned) and "stepwell.backend" not in str(mod)
    assert "cblas" not in str(relay.build(mod, "llvm", params=params).get_kernels())
    lib = relay.build(mod, "cblas, llvm", params=params)
    assert lib.get_kernels() == relay.build(partitioned, "llvm", params=params).get_kernels()
    assert "stepwell_cblas_region" in lib.get_source("ll")

    def check(seed):
        module = graph_executor.GraphModule(lib["default"](stepwell.cpu()))
        expected = run_onnxruntime(model, given := {"x": normal(5, 12, seed=seed)})
        for _ in range(50):
            module.run(**given)
            assert_match([module.get_output(0).numpy()], expected)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(4)))


def test_every_level_parses_back_and_runs(monkeypatch):
    g = Graph(x=normal(2, 16))
    first = g.Add("x", g.Neg(g.weight(2, 16)))
    second = g.Relu(g.Add(g.Mul(first, first), "x"))
    joined = g.Concat(second, first, axis=0)
    model = g.model(g.Abs(g.Reshape(joined, ints(64))), g.Tanh(first))
    (module, weights), expected = imported(model), run_onnxruntime(model, g.inputs)
    for level in (Level.FUSED, Level.TE, Level.TIR, Level.LOW_TIR, Level.LLVM):
        lower(module, level, Options("sums, signs, llvm" if level is Level.FUSED else None))
        module = parsed(print_module(module))
        if level is Level.FUSED:
            assert "relay.negative" in str(module.body.block.last_op)  # in relay.prepare
            assert_match(reference.run_module(module, [g.inputs["x"]], weights), expected)
        else:
            monkeypatch.setattr(external_backends, "_known", None)  # no longer needed
        built = build(module.clone(), weights, Options())
        assert_match(run_executable(built.load(), [g.inputs["x"]]), expected, note=level.name)


def random_dag(seed):
    chance, values, lines = random.Random(seed), ["%a", "%b"], []
    kinds = [("add", 2)] * 4 + [("relu", 1), ("negative", 1), ("abs", 1), ("multiply", 2)]
    for number in range(chance.randint(4, 24)):
        name, count = chance.choice([*kinds, ("tanh", 1), ("maximum", 2)])
        operands = ", ".join(chance.choices(values[-6:], k=count))
        lines.append(f"%v{number} = relay.{name} {operands} : {T}")
        values.append(f"%v{number}")
    results = dict.fromkeys([values[-1], *chance.choices(values[2:], k=3)])
    types = ", ".join([T] * len(results))
    lines.append(f"func.return {', '.join(results)} : {types}")
    return parsed(f"func.func @main(%a: {T}, %b: {T}) -> ({types}) {{\n" + "\n".join(lines) + "}")


def has_detour(source, reader):
    """By brute force, on a block that is in order."""
    behind, op = set(), source
    while (op := op.next_op) is not reader:
        if any(x.owner is source or x.owner in behind for x in op.operands):
            behind.add(op)
    return any(x.owner in behind for x in reader.operands)


@pytest.mark.filterwarnings("ignore:back end .* takes no layer")
@pytest.mark.parametrize(
    "seeds",
    [range(40), pytest.param(range(40, 1000), marks=pytest.mark.sweep)],
    ids=["few", "many"],
)
def test_random_graphs_merge_as_far_as_they_can_without_cycles(seeds):
    inputs, merges, refusals = [normal(16) / 2, normal(16, seed=1) / 2], 0, 0
    for seed in seeds:
        expected = reference.run_module(module := random_dag(seed), inputs, {})
        original = module.clone()
        MatchPatternsPass(("sums", "signs")).apply(default_context(), module)
        matches = sum(map(is_external, functions(module)))
        MergeRegionsPass().apply(default_context(), module)
        module = parsed(print_module(module))  # a cycle would be a use before its definition
        assert_match(reference.run_module(module, inputs, {}), expected, 0, f"seed {seed}")
        regions = list(filter(is_external, functions(module)))
        assert sum(len(list(matches_in(region))) for region in regions) == matches
        merges += matches - len(regions)
        for call in (c for c in entry_of(module).body.block.ops if isinstance(c, CallOp)):
            for source in {x.owner for x in call.operands if isinstance(x.owner, CallOp)}:
                if source.function.attributes == call.function.attributes:
                    assert has_detour(source, call), f"seed {seed}"
                    refusals += 1
        if seed % 27 == 0:
            actual = run_compiled(original, inputs, {}, seed % 4, "sums, signs, llvm")
            assert_match(actual, expected, note=f"seed {seed}")
    assert merges > len(seeds) and refusals > len(seeds) / 4


def test_regions_run_in_loops_and_symbolic_shapes_stay():
    open_ = "!relay.tensor<(N)xf32>"
    module = parsed(f"""
    func.func @main(%x: {T}, %n: {open_}) -> ({T}, {open_}) {{
      %y = relay.loop %i < 3 carry (%a = %x) -> {T} {{
        %s = relay.add %a, %x : {T}
        %r = relay.add %s, %s : {T}
        relay.yield %r
      }}
      %z = relay.add %n, %n : {open_}
      func.return %y, %z : {T}, {open_}
    }}""")
    built, inputs = build(module, {}, Options("sums, llvm")), [normal(16), normal(3)]
    assert [call["kernel"] for call in built.interface["graph"]] == ["sums_add_add", "fused_add"]
    assert_match(run_executable(built.load(), inputs), [22 * inputs[0], 2 * inputs[1]])


def test_a_failure_names_its_layer_though_equal_regions_share_their_code():
    g = Graph(x=normal(4), y=normal(4))
    outputs = [g.Mul(*[g.Sqrt(g.Add(name, name))] * 2) for name in "xy"]
    module, weights = imported(g.model(*outputs))
    executable, good = build(module, weights, Options("sums, llvm")).load(), np.ones(4, "f")
    assert len(external_code_of(module)) == 1
    for inputs, node in (([-good, good], "Sqrt1"), ([good, -good], "Sqrt4")):
        with pytest.raises(stepwell.RunError, match=f"node '{node}': back end 'sums' failed"):
            run_executable(executable, inputs)
    assert_match(run_executable(executable, [good, good]), [2 * good] * 2)


def register_negation(generate, pattern=None, **settings):
    patterns = {"negate": pattern or op("relay.negative", wildcard("x"))}
    codegen.register(codegen.Backend("mine", patterns, generate, **settings))
    g = Graph(x=normal(4))
    return g.model(g.Tanh(g.Neg("x"))), g.inputs


def negation(region, sign="-"):
    body = f"for (int i = 0; i < 4; i++) out0[i] = {sign}in0[i]; return 0;"
    return f'#include <stdint.h>\n{region.signature} {{ {body} }} /* "é" \\ */'


def test_the_back_end_in_the_docs():
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/codegen.md").read_text(), re.S)[1], {})
    g = Graph(x=normal(3, 5))
    model = g.model(g.Add(g.Relu(g.Add("x", g.weight(3, 5))), "x"))
    assert devices(checked(model, g.inputs, "adder, llvm")) == ["adder"] * 2


def test_object_code(tmp_path):
    def generate(region):
        (tmp_path / "a.c").write_text(negation(region))
        subprocess.run([*Linker().command, "-fPIC", "-c", "a.c"], cwd=tmp_path, check=True)
        return codegen.Code(objects=[(tmp_path / "a.o").read_bytes()])

    built = checked(*register_negation(generate), "mine, llvm")
    assert built.objects[-1] == (tmp_path / "a.o").read_bytes()


def test_what_a_generator_is_given():
    regions = []
    sum_ = op("relay.reduce", wildcard("x"), name="sum", kind="sum", axes=[1])
    pattern = op("relay.multiply", weight("factor"), sum_)
    register_negation(lambda region: regions.append(region) or codegen.Code("/* é */"), pattern)
    g = Graph(x=normal(2, 3))
    outputs = [g.Mul(g.ReduceSum("x", ints(axis)), 1.5) for axis in (0, 1)]
    lower(module := imported(g.model(*outputs))[0], Level.TE, Options("mine, llvm"))
    assert external_code_of(parsed(print_module(module)))[0].source == ("/* é */",)
    ((match,),) = (region.matches for region in regions)
    assert (match.pattern, match.layers) == ("negate", ("ReduceSum2", "Mul3"))
    assert match.op("sum").attrs["axes"] == (1,) and match.output.shape == (2, 1)
    assert match.inputs == regions[0].inputs == (match["x"], match["factor"])
    assert [(x.is_weight, x.value) for x in match.inputs] == [(False, None), (True, 1.5)]


def test_check_blames_a_wrong_back_end_and_explain_shows_a_right_one(tmp_path, capsys):
    model, _ = register_negation(lambda region: codegen.Code(negation(region, "+")))
    onnx.save(model, path := tmp_path / "m.onnx")
    printed = command(capsys, "check", path, "--target", "mine, llvm", status=1)
    assert "mine_negate (nodes 'Neg0')" in printed and "back end 'mine' gave" in printed
    assert "matches the reference" in command(capsys, "check", path, "--target", "signs, llvm")
    command(capsys, "explain", path, "--target", "signs, llvm", "-o", tmp_path / "m.html")
    assert "signs_sign" in (tmp_path / "m.html").read_text()


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        (lambda r: r.matches[0]["y"], "node 'Neg0': back end 'mine' failed to generate.*named 'y'"),
        (lambda r: "int x;", "not a codegen.Code"),
        (lambda r: codegen.Code("int x;", link_flags="-lm"), "link_flags must be a list"),
        (lambda r: codegen.Code("#include <absent.h>"), "node 'Neg0'.*absent.h.*needs libmine"),
        (lambda r: codegen.Code(negation(r), link_flags=["-labsent"]), "absent.*needs libmine"),
        (lambda r: codegen.Code("int x;"), "stepwell_mine_region.*needs libmine"),
    ],
    ids=["raises", "type", "flags", "header", "library", "function"],
)
def test_a_faulty_generator(generate, message, tmp_path):
    model, _ = register_negation(generate, needs="libmine")
    with pytest.raises(stepwell.StepwellError, match=f"(?s){message}"):
        build(*imported(model), Options("mine, llvm")).save(tmp_path / "m.tar")
    assert not list(tmp_path.iterdir())


def test_a_library_that_cannot_be_loaded_and_a_missing_compiler(tmp_path, monkeypatch):
    (tmp_path / "a.c").write_text("int unused;")
    (tmp_path / "libmine.so").write_bytes(Linker().link_shared([str(tmp_path / "a.c")]))
    flags = [f"-L{tmp_path}", "-Wl,--no-as-needed", "-lmine"]
    model, _ = register_negation(lambda r: codegen.Code(negation(r), link_flags=flags), needs="it")
    built = build(*imported(model), Options("mine, llvm"))
    with pytest.raises(stepwell.ArchiveError, match=r"(?s)libmine\.so.*back end 'mine' needs it"):
        built.load()
    built.save(tmp_path / "m.tar")
    with pytest.raises(stepwell.ArchiveError, match=r"(?s)libmine\.so.*back end 'mine' needs it"):
        stepwell.runtime.load_module(tmp_path / "m.tar")["default"](stepwell.cpu())
    monkeypatch.setenv("CC", "absent-cc")
    with pytest.raises(
        stepwell.StepwellError, match=r"back end 'mine' gives C.*absent-cc.*install"
    ):
        built.save(tmp_path / "m.tar")


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="needs gcc for aarch64")
def test_the_cross_compiler_compiles_the_code(tmp_path):
    model, _ = register_negation(lambda region: codegen.Code(negation(region, "SIGN ")))
    built = build(*imported(model), Options("mine, llvm -mtriple=aarch64-linux-gnu"))
    built.save(tmp_path / "m.tar", linker=Linker("aarch64-linux-gnu-gcc", ["-DSIGN=-"]))
    with tarfile.open(tmp_path / "m.tar") as members:
        assert members.extractfile("mod.so").read()[18] == 183  # EM_AARCH64


def test_the_tuner_can_load_a_model_that_needs_a_library(cblas):
    built = build(*imported(mlp()[0]), Options("cblas, llvm"))
    assert kernels.load(kernels.Code(built.interface, built.objects)).run


def test_a_faulty_predicate_and_a_back_end_that_takes_nothing():
    model, _ = register_negation(negation, op("relay.negative", wildcard()).where(lambda m: 1 / 0))
    with pytest.raises(stepwell.StepwellError, match=r"'Neg0'.*'mine'.*'negate': ZeroDivision"):
        build(*imported(model), Options("mine, llvm"))
    with pytest.warns(stepwell.StepwellWarning, match="'sums' takes no layer"):
        lower(module := imported(model)[0], Level.FUSED, Options("sums, llvm"))
    with pytest.raises(stepwell.TargetError, match="'signs' needs a Relay graph"):
        lower(module, Level.TE, Options("signs, llvm"))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("sum, llvm", r"unknown back end 'sum' \(known: .*signs, sums"),
        ("broken, llvm", "'broken' cannot be loaded from .*ModuleNotFoundError"),
        ("misnamed, llvm", "is not a codegen.Backend of that name"),
        ("llvm, sums", "back ends and then one CPU"),
        ("sums,", "back ends and then one CPU"),
        ("sums, vta", "beside a CPU target"),
    ],
)
def test_a_bad_target(target, message):
    with pytest.raises(stepwell.TargetError, match=message):
        Options(target)


def test_a_composite_target_keeps_the_commas_of_its_cpu():
    cpu = "llvm -mtriple=x86_64-linux-gnu -mattr=+avx2,+fma"
    assert split_target(f"sums,signs, {cpu}") == (("sums", "signs"), cpu)
    assert split_target(cpu) == ((), cpu)
    target = stepwell.target.Target(stepwell.target.Target(f"sums,{cpu}"))
    assert (str(target), target.kind.name, target.vector_bytes) == (f"sums, {cpu}", "llvm", 32)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: op("relay.matmull"), "did you mean 'relay.matmul'"),
        (lambda: op("relay.add", wildcard()), "takes 2 operand"),
        (lambda: op("relay.relu", "x"), "expected a pattern"),
        (lambda: op("relay.transpose", wildcard(), axis=[1, 0]), "did you mean 'axes'"),
        (lambda: op("relay.weight"), r"codegen\.weight"),
        (lambda: wildcard("a b"), "must be an identifier"),
        (lambda: codegen.Backend("llvm", {"p": wildcard()}, negation), "is a target"),
        (lambda: codegen.Backend("my-blas", {"p": wildcard()}, negation), "need names like"),
    ],
)
def test_a_bad_definition(make, message):
    with pytest.raises(stepwell.StepwellError, match=message):
        make()
