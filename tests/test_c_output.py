"""`--output-format c`: folders that a C compiler alone turns into programs."""

import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from stepwell import codegen, reference
from stepwell._building import build
from stepwell._c_package import CPackage
from stepwell.driver import tvmc
from stepwell.lowering.pipelines import Options
from stepwell.passes.relay import external_backends
from stepwell.relay import testing
from stepwell.runtime.c import folder, sources
from stepwell.runtime.driver import vta_driver
from stepwell.runtime.machine import cpu_features
from stepwell.support import host
from stepwell.support.errors import StepwellError, StepwellWarning
from stepwell.support.window import Window
from stepwell.targets.cpus import PREREQUISITES
from stepwell.tools import cli
from tests import vta_harness
from tests.harness import TARGETS, assert_match, ints, normal, run_onnxruntime, small_network
from tests.test_codegens import negation, register_negation
from tests.transformers import Graph

pytestmark = pytest.mark.skipif(
    host.system() != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)

TARGET = TARGETS[-1]  # valgrind has no AVX-512
DATA = normal(1, 3, 12, 12)
STRICT = "-std=c99 -pedantic -Wall -Wextra -Wshadow -Wconversion -Werror"
CLIENT = Path(__file__).with_name("c_client.c")
LIBRARIES = "libnet.a libragged.a -lm -pthread"
ODD_NAME = 'röw "??/" %s\\ */ model_x'


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not installed")


def run(command, where, status=0, **variables):
    words, environment = command.split(), os.environ | variables
    done = subprocess.run(
        words, cwd=where, capture_output=True, text=True, env=environment, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def compile_to_c(model, out, *flags):
    onnx.save(model, file := Path(out).parent / "m.onnx")
    return cli.main(["compile", str(file), "--output-format", "c", "-o", str(out), *flags])


def run_main(where, inputs, outputs=1, program="./main"):
    for k, array in enumerate(inputs):
        np.save(where / f"x{k}.npy", array)
    wanted = "".join(f" -o y{k}.npy" for k in range(outputs))
    run(program + wanted + "".join(f" x{k}.npy" for k in range(len(inputs))), where)
    return [np.load(where / f"y{k}.npy") for k in range(outputs)]


def run_in_python(model, target, **inputs):
    return tvmc.run(tvmc.compile(model, target), inputs=inputs).get_output("output_0")


def ragged_model():
    """Sizes that depend on data or are computed from a symbol, a slot in the workspace, a fault."""
    g = Graph(x=["n", 3], mask=np.zeros(1, bool), **{ODD_NAME: ints(0)})
    found = g.NonZero(g.Greater("x", 0))
    model = g.model(
        found,
        g.Slice(g.Concat("x", "x", axis=0), ints(1), ints(50), ints(0), ints(3)),
        g.Gather(g.MatMul("x", g.weight(3, 2)), ODD_NAME),
        g.Not("mask"),
        g.ReduceSum(g.Cast(g.Mul(found, found), to=1), keepdims=0),
    )
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "n"
    return model


def ragged_inputs(rows, row=0):
    return {"x": normal(rows, 3), "mask": normal(rows) > 0, ODD_NAME: ints(row)}


def write_both(out, target):
    """Two models in one folder. The example program is the second's."""
    flags = "--target", target, "--module-name"
    assert compile_to_c(ragged_model(), out, *flags, "ragged", "--dynamic") == 0
    shutil.copy(out / "main.c", out / "ragged_main.c")
    assert compile_to_c(small_network(), out, *flags, "net") == 0
    DATA.tofile(out / "x.raw")


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    out = tmp_path_factory.mktemp("c") / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")  # writing needs no toolchain
        write_both(out, TARGET)
    run_in_python(tvmc.load(out.parent / "m.onnx"), TARGET, data=DATA).tofile(out / "y.raw")
    run(f"cc {STRICT} -g -O2 -c net.c ragged.c", out)
    for program, source in {"main": "main.c", "ragged": "ragged_main.c", "client": CLIENT}.items():
        run(f"cc {STRICT} -g -I. -o {program} {source} net.o ragged.o {LIBRARIES}", out)
    return out


def test_the_example_agrees_with_onnx_runtime_and_exactly_with_python(both):
    (expected,) = run_onnxruntime(small_network(), {"data": DATA})
    assert_match(run_main(both, [DATA]), [expected])
    printed = run("out/main -t 3 -k 4 -r 2 -o z.raw out/x.raw", both.parent)
    assert (both.parent / "z.raw").read_bytes() == (both / "y.raw").read_bytes()
    largest = re.findall(r"^ +(\d+)  ", printed, re.MULTILINE)
    assert list(map(int, largest)) == list(np.argsort(-expected[0])[:4])
    assert "output fc: float32 [1, 10]" in printed and "ms a run" in printed


@pytest.mark.parametrize("rows", [1, 2, 9, 40])
def test_symbolic_and_data_dependent_sizes(both, rows):
    inputs = ragged_inputs(rows, -1)
    actual = run_main(both, inputs.values(), 5, "./ragged")
    assert_match(actual, run_onnxruntime(ragged_model(), inputs))


def test_an_empty_output_and_a_boolean_that_is_not_one(both):
    inputs = [-np.ones((2, 3), np.float32), np.uint8([2, 0]).view(bool), ints(0)]
    found, _, _, negated, _ = run_main(both, inputs, 5, "./ragged")
    assert found.shape == (2, 0) and negated.view(np.uint8).tolist() == [0, 1]


def test_the_example_writes_through_a_link(both, tmp_path):
    (tmp_path / "link").symlink_to("file")
    run(f"./main -o {tmp_path}/link x.raw", both)
    assert (tmp_path / "file").read_bytes() == (both / "y.raw").read_bytes()


def test_the_example_finds_its_weights_when_started_from_the_path(both, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/classify").symlink_to(both / "main")
    assert "output fc" in run(f"classify {both}/x.raw", tmp_path, PATH=str(tmp_path / "bin"))


def test_names_survive_as_c_strings(both):
    assert f"input {ODD_NAME}: int64 [1]\n" in run("./ragged -h", both)


def test_two_models_threads_forks_and_misuse(both):
    assert run("./client", both) == "done\n"


@needs("valgrind")
def test_valgrind_finds_no_leak_or_bad_access(both):
    check = "valgrind -q --leak-check=full --errors-for-leak-kinds=all --error-exitcode=9"
    assert run(f"{check} --fair-sched=try ./client", both) == "done\n"


@needs("c++")
def test_the_header_serves_cpp(both):
    flags = "-Wall -Wextra -Werror -I. -o client++"
    run(f"c++ {flags} -x c++ {CLIENT} -x none net.o ragged.o {LIBRARIES}", both)
    assert run("./client++", both) == "done\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": normal(2, 4)}, r"'x' must have shape \[n, 3\], but has \[2, 4\]"),
        ({"x": normal(5, 3)}, r"'mask' must have shape \[n\], with n = 5, but has \[2\]"),
        ({"x": normal(2, 3).astype(np.float64)}, "must hold float32"),
        ({"x": normal(3, 2).T}, "C order"),
        ({ODD_NAME: ints(2)}, r"Gather\d.*index"),
    ],
)
def test_inputs_that_do_not_fit(both, change, message):
    for k, array in enumerate((ragged_inputs(2) | change).values()):
        np.save(both / f"x{k}.npy", array)
    assert re.search(message, run("./ragged -o no.npy x0.npy x1.npy x2.npy", both, 1))
    assert not (both / "no.npy").exists()


def flipped(position):
    def flip(content):
        content[position] ^= 2
        return content

    return flip


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "not a file of Stepwell's weights"),
        (lambda content: content[:30], "cut short"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content + b"\0", "too long"),
        (flipped(0), "not a file of Stepwell's weights"),
        (flipped(8), "newer format"),
        (flipped(12), "damaged header"),
        (flipped(22), "damaged header"),
        (flipped(40), "another model"),
        (flipped(64), "checksum"),
        (flipped(-1), "checksum"),
    ],
)
def test_damaged_weights_are_refused(both, damage, message):
    (both / "bad").write_bytes(damage(bytearray((both / "net.weights").read_bytes())))
    assert message in run("./main -w bad x.raw", both, 1)


def test_the_number_of_threads_is_checked(both):
    assert "from 1 to 1024, not 'x'" in run("./main x.raw", both, 1, STEPWELL_NUM_THREADS="x")
    run("./main x.raw", both, STEPWELL_NUM_THREADS="")


@needs("qemu-x86_64")
@pytest.mark.skipif("haswell" not in TARGET, reason="needs code for AVX2")
def test_a_lesser_cpu_is_an_error(both):
    error = run("qemu-x86_64 -cpu Nehalem ./main x.raw", both, 1)
    assert "needs avx, avx2, bmi2, f16c, fma, which this CPU lacks" in error


def test_c_sees_the_features_that_python_sees(both):
    names = list(PREREQUISITES[host.architecture()])
    tests = "".join(f'if (cpu_has("{name}")) puts("{name}");' for name in names)
    (both / "features.c").write_text(f'#include "net.c"\nint main(void) {{ {tests} }}')
    run(f"cc -o features features.c {LIBRARIES}", both)
    assert set(run("./features", both).split()) == cpu_features() & set(names)


def test_c_can_test_for_every_feature_of_every_target():
    text = sources.implementation("model", "")
    assert not [n for names in PREREQUISITES.values() for n in names if f'"{n}"' not in text]


def relu_model():
    g = Graph(x=[2])
    return g.model(g.Relu("x"))


@needs("make")
def test_from_python_with_the_makefile(tmp_path):
    onnx.save(relu_model(), tmp_path / "m.onnx")
    model = tvmc.load(tmp_path / "m.onnx")
    package = tvmc.compile(model, output_format="c", cross="cc -g", cross_options="-DA='$b #'")
    out = Path(package.package_path)
    assert "cc -g -O2" in (printed := run("make main libmodel.so", out, CFLAGS="-O2"))
    assert "'-DA=$b #'" in printed
    assert run_main(out, [np.float32([-1, 2])])[0].tolist() == [0, 2]
    assert ctypes.CDLL(str(out / "libmodel.so")).model_input_count() == 1
    with pytest.raises(StepwellError, match="cannot read"):
        tvmc.run(package)


@needs("make")
def test_a_back_ends_code_and_libraries_come_along(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(external_backends, "_known", {})
    model, inputs = register_negation(
        lambda region: codegen.Code(negation(region, "SIGN "), link_flags=["-ldl"])
    )
    flags = "--target", "mine, llvm", "--cross-compiler-options=-DSIGN=-"
    out = tmp_path / "out"
    assert compile_to_c(model, out, *flags) == 0
    assert "libmodel.a -ldl" in run("make", out)
    assert_match(run_main(out, inputs.values()), run_onnxruntime(model, inputs))
    external_backends._known.clear()
    register_negation(lambda region: codegen.Code(objects=[b"\x7fELF\2\1"]))
    assert compile_to_c(model, out, *flags) == 1
    assert "not a little-endian ELF object" in capsys.readouterr().err


def contents(path):
    return {file.name: file.is_file() and file.read_bytes() for file in path.iterdir()}


def test_compiling_again_keeps_what_is_the_users(tmp_path, capsys):
    (out := tmp_path / "out").mkdir()
    for name in ("notes.txt", "Makefile"):
        (out / name).write_text("mine")
    assert compile_to_c(relu_model(), out) == 0
    assert "your own Makefile" in capsys.readouterr().err
    first = contents(out)
    (out / "main.c").write_text("edited")
    (out / "model.weights").write_text("damaged")
    with pytest.warns(StepwellWarning, match="your own"):
        tvmc.compile(tvmc.load(tmp_path / "m.onnx"), output_format="c", package_path=out)
    assert contents(out) == first | {"main.c": b"edited"} and first["Makefile"] == b"mine"
    for name in ("model.h", "model.c"):
        (out / name).write_text("mine now")
        before = contents(out)
        assert compile_to_c(relu_model(), out) == 1
        assert f"its {name} has changed" in capsys.readouterr().err and contents(out) == before
        (out / name).unlink()
    assert compile_to_c(relu_model(), out) == 0


@needs("make")
def test_the_makefile_finds_a_compiler_and_says_which_is_needed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my-cc").write_text('#!/bin/sh\nexec cc "$@"\n')
    Path("my-cc").chmod(0o755)
    flags = "--cross-compiler", "./my-cc", "--target", "llvm -mtriple=armv7l-linux-gnueabihf"
    assert compile_to_c(relu_model(), "out", *flags) == 0
    refusal = run("make -C out", tmp_path, 2)
    assert re.search("make CC=arm-linux-gnueabihf-gcc.*libc6-dev-armhf-cross", refusal)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o .", "has a model.c that Stepwell did not write"),
        ("-o model.c", "is not a folder"),
        ("-o no/out", "there is no folder"),
        ("--module-name Net", "lower-case C identifier"),
        ("--module-name ../x", "lower-case C identifier"),
        ("--module-name main", "would clash"),
        ("--module-name has", "would clash"),
        ("--module-name net --output-format so", "needs output format c"),
        ("--target llvm_-mtriple=arm64-apple-darwin", "is for Linux"),
    ],
)
def test_a_refusal_changes_no_file(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    onnx.save(relu_model(), "m.onnx")
    Path("model.c").write_text("mine")
    before, words = contents(tmp_path), [w.replace("_-", " -") for w in flags.split()]
    assert cli.main(["compile", "m.onnx", "--output-format", "c", *words]) == 1
    assert message in capsys.readouterr().err and contents(tmp_path) == before


def test_the_example_in_the_docs_compiles(tmp_path):
    page = (Path(__file__).parent.parent / "docs/c.md").read_text()
    (tmp_path / "example.c").write_text(page.split("```c\n")[1].split("```")[0])
    (tmp_path / "model.h").write_text(header := sources.header("model"))
    run(f"cc {STRICT} -c example.c", tmp_path)
    assert set(re.findall(r"\bmodel_\w+|\bMODEL_\w+", page)) <= set(re.findall(r"\w+", header))


def test_a_write_that_fails_leaves_everything_as_it_was(tmp_path):
    def filling_the_disk():
        yield b"new"
        raise OSError(28, "No space left on device")

    folder.write_folder(tmp_path, {"a": [b"old"], "b": [b"old"]}, {})
    before = contents(tmp_path)
    for path in (tmp_path, tmp_path / "new"):
        with pytest.raises(StepwellError, match="No space"):
            folder.write_folder(path, {"a": [b"new"], "b": filling_the_disk()}, {})
    assert contents(tmp_path) == before


class Tensor(ctypes.Structure):
    _fields_ = (
        *(("name", ctypes.c_char_p), ("dtype", ctypes.c_int), ("rank", ctypes.c_int)),
        *(("shape", ctypes.c_void_p), ("bytes", ctypes.c_size_t), ("data", ctypes.c_void_p)),
    )


def test_a_model_for_vta_links_to_the_devices_runtime(tmp_path):
    """That runtime is the simulator here, behind C functions that pass on twelve words."""
    g = vta_harness.Graph()
    module = g.finish(g.conv(g.input(1, 16, 6, 6), 16, [Window(3), Window(3)]))
    (expected,) = reference.run_module(module, g.inputs, g.weights)
    built = build(module, g.weights, Options("vta"))
    CPackage(tmp_path, "model", None).write(built)
    device = vta_driver().connect(built.interface["target"]["vta"])
    formals, actuals = (", ".join(f"{type_}a{k}" for k in range(12)) for type_ in ("long ", ""))
    (tmp_path / "vta.c").write_text(
        "".join(
            f"long {name}({formals}) {{ return ((long (*)({formals})){address})({actuals}); }}\n"
            for name, address in device.symbols.items()
        )
    )
    run(f"cc {STRICT} -shared -fPIC -Wl,-Bsymbolic -o m.so model.c vta.c libmodel.a", tmp_path)
    c, output = ctypes.CDLL(str(tmp_path / "m.so")), Tensor()
    weights, instance, x = ctypes.c_void_p(), ctypes.c_void_p(), g.inputs[0].tobytes()
    streams = []
    with device.running():
        device.begin("main", streams.append)
        assert not c.model_load_weights(bytes(tmp_path / "model.weights"), ctypes.byref(weights))
        assert not c.model_create(weights, 1, ctypes.byref(instance))
        assert not c.model_set_input(instance, 0, x, ctypes.c_size_t(len(x)))
        assert not c.model_run(instance)
        assert not c.model_get_output(instance, 0, ctypes.byref(output))
        assert ctypes.string_at(output.data, output.bytes) == expected.tobytes()
        c.model_free(instance)
        c.model_free_weights(weights)
    assert streams


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("triple", "emulator"),
    [
        ("aarch64-linux-gnu", "qemu-aarch64"),
        ("arm-linux-gnueabihf", "qemu-arm"),
        ("riscv64-linux-gnu", "qemu-riscv64"),
    ],
)
def test_the_whole_interface_on_another_architecture(tmp_path, triple, emulator):
    if not shutil.which(cc := f"{triple}-gcc") or not shutil.which(emulator):
        pytest.skip(f"{cc} or {emulator} is not installed")
    write_both(out := tmp_path / "out", f"llvm -mtriple={triple}")
    for program, source in {"main": "main.c", "ragged": "ragged_main.c", "client": CLIENT}.items():
        run(f"{cc} {STRICT} -O2 -static -I. -o {program} {source} net.c ragged.c {LIBRARIES}", out)
    (y,) = run_main(out, [DATA], 1, f"{emulator} ./main")
    assert_match([y], run_onnxruntime(small_network(), {"data": DATA}))
    y.tofile(out / "y.raw")
    # qemu cannot start a thread in the child of a process that has some.
    assert run(f"{emulator} ./client", out, NO_FORK="1") == "done\n"
    actual = run_main(out, ragged_inputs(9).values(), 5, f"{emulator} ./ragged")
    assert_match(actual, run_onnxruntime(ragged_model(), ragged_inputs(9)))
    if not triple.startswith(host.architecture()):
        assert "use a C compiler for that" in run("cc -c net.c", out, 1)


@pytest.mark.sweep
def test_resnet_18_gives_what_python_gives(tmp_path):
    module, params = testing.resnet.get_workload(num_layers=18)
    model, image = tvmc.TVMCModel(module, params), normal(1, 3, 224, 224)
    tvmc.compile(model, "llvm", output_format="c", package_path=tmp_path)
    run("cc -o main main.c model.c libmodel.a -lm -pthread", tmp_path)
    (actual,) = run_main(tmp_path, [image])
    np.testing.assert_array_equal(actual, run_in_python(model, "llvm", data=image))
    assert len(np.unique(actual)) > 500
