"""The `stepwell` and `stepwell-opt` commands, as a user meets them."""

import io
import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from stepwell.passes.relay.cse import CsePass
from stepwell.tools import cli, opt
from tests.harness import assert_match, make_model, normal, run_onnxruntime, small_network

DATA = normal(1, 3, 12, 12)
BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    onnx.save(small_network(), folder / "m.onnx")
    assert cli.main(["compile", str(folder / "m.onnx"), "-o", str(folder / "m.tar")]) == 0
    return (folder / "m.tar").read_bytes()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, archive):
    monkeypatch.chdir(tmp_path)
    onnx.save(small_network(), "m.onnx")
    Path("m.tar").write_bytes(archive)
    np.savez("in.npz", data=DATA)


@pytest.fixture
def refused(capsys):
    """Check that a command fails briefly, with this message, and changes no file."""

    def check(command, message, main=cli.main):
        def files():
            return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

        Path("out").write_text("precious")
        before = files()
        assert main(command.split() if isinstance(command, str) else command) == 1
        error = capsys.readouterr().err
        assert re.search(f"error: .*{message}", error, re.DOTALL), error
        assert len(error.splitlines()) <= 5 and len(error) < 700
        assert files() == before

    return check


def run(file, *flags):
    assert cli.main(["run", file, "-o", "out.npz", *(flags or ("-i", "in.npz"))]) == 0
    return np.load("out.npz")["output_0"]


def test_compile_and_run_with_a_symbolic_batch(capsys):
    onnx.save(model := small_network(["N", 3, 12, 12]), "n.onnx")
    np.savez("two.npz", data=(data := normal(2, 3, 12, 12)))
    assert (
        cli.main(
            [
                "compile",
                "--target",
                "llvm",
                "--input-shapes",
                "data:[2, 3, 12, 12]",
                "--output",
                "n.tar",
                "n.onnx",
            ]
        )
        == 0
    )
    assert (
        cli.main(
            [
                "run",
                "--inputs",
                "two.npz",
                "--output",
                "p.npz",
                "--print-time",
                "--print-top",
                "2",
                "n.tar",
            ]
        )
        == 0
    )
    expected = run_onnxruntime(model, {"data": data})
    assert_match([np.load("p.npz")["output_0"]], expected)
    printed = capsys.readouterr().out
    assert "mean (ms)" in printed
    assert re.findall(r"index  value\n +(\d+)", printed) == [str(k) for k in expected[0].argmax(1)]


def test_an_unbound_batch_is_one_with_a_warning(capsys):
    onnx.save(small_network(["N", 3, 12, 12]), "n.onnx")
    assert cli.main(["compile", "n.onnx"]) == 0
    assert re.search(r'warning: .*batch.*"data:\[1,3,12,12\]"', capsys.readouterr().err)
    np.testing.assert_array_equal(run("module.tar"), run("m.tar"))


def test_a_pipe_through_every_level_gives_the_same_answer():
    tool = BIN / "stepwell-opt"
    pipe = f"{tool} m.onnx -p to-fused | {tool} -p to-te | {tool} -p to-tir > m.mlir"
    subprocess.run(
        f"{pipe} && {BIN / 'stepwell'} run m.mlir -i in.npz -o p.npz", shell=True, check=True
    )
    np.testing.assert_array_equal(np.load("p.npz")["output_0"], run("m.tar"))


def test_every_dump_compiles_and_runs():
    assert (
        cli.main(
            ["compile", "m.onnx", "-o", "d.tar", "--dump-code", "relay,fused,te,tir,low-tir,ll,asm"]
        )
        == 0
    )
    assert (
        "llvm.fmuladd" in Path("d.tar.ll").read_text()
        and "stepwell_run" in Path("d.tar.asm").read_text()
    )
    assert opt.main(["d.tar.low-tir.mlir", "-p", "emit-llvm", "-o", "d.tar.llvm.mlir"]) == 0
    for level in ("relay", "fused", "te", "tir", "low-tir", "llvm"):
        assert cli.main(["compile", f"d.tar.{level}.mlir", "-o", "again.tar"]) == 0
        np.testing.assert_array_equal(run("again.tar"), run("m.tar"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_ir_saved_on_windows(encoding):
    assert opt.main(["m.onnx", "-p", "to-te", "-o", "m.mlir"]) == 0
    Path("m.mlir").write_text(Path("m.mlir").read_text(), encoding, newline="\r\n")
    np.testing.assert_array_equal(run("m.mlir"), run("m.tar"))


def test_names_and_paths_that_are_not_ascii():
    Path("josé").mkdir()
    nodes = [helper.make_node("Add", ["图:0", 'poids "é"'], ["y"], "couche/é")]
    onnx.save(make_model(nodes, {"图:0": DATA}, {'poids "é"': DATA}), "josé/m.onnx")
    np.save("x.npy", DATA)
    for passes in ("", "to-tir", "to-low-tir,relay-dce", "to-low-tir,emit-llvm"):
        assert opt.main(["josé/m.onnx", "-p", passes, "--print-debuginfo", "-o", "u.mlir"]) == 0
        np.testing.assert_array_equal(run("u.mlir", "-i", "x.npy"), DATA * 2)


def test_the_file_with_the_weights_is_never_overwritten(refused):
    assert opt.main(["m.onnx", "-o", "m.mlir"]) == 0
    refused("compile m.mlir -o m.onnx", "would overwrite")
    refused("run m.mlir -i in.npz -o m.onnx", "would overwrite")
    refused("m.mlir -o m.onnx", "would overwrite", opt.main)


def test_external_data(refused):
    Path("models").mkdir()
    onnx.save(
        small_network(),
        "models/e.onnx",
        save_as_external_data=True,
        location="e.bin",
        size_threshold=0,
    )
    assert cli.main(["compile", "models/e.onnx", "-o", "e.tar"]) == 0
    assert opt.main(["models/e.onnx", "-p", "to-tir", "-o", "e.mlir"]) == 0
    for file in ("e.tar", "e.mlir"):
        np.testing.assert_array_equal(run(file), run("m.tar"))
    Path("models/e.bin").write_bytes(Path("models/e.bin").read_bytes()[:100])
    refused("compile models/e.onnx -o out", "'e.bin', which is truncated")
    Path("models/e.bin").unlink()
    refused("compile models/e.onnx -o out", "'e.bin', which is missing")
    Path("models/e.onnx").write_bytes(
        Path("models/e.onnx").read_bytes().replace(b"e.bin", b"../in")
    )
    refused("compile models/e.onnx -o out", "outside the model's folder")
    Path("models/e.onnx").unlink()
    refused("run e.mlir -o out", "weights are in .*e.onnx', which is missing")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read 'bad.onnx': No such file"),
        (b"", "is empty"),
        (small_network().SerializeToString()[:3000], "truncated"),
        (b"just some words\n", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
        (b"PK\x03\x04", "zip file"),
    ],
    ids=range(7),
)
def test_a_bad_model_file(refused, content, message):
    if content is not None:
        Path("bad.onnx").write_bytes(content)
    refused("compile bad.onnx -o out", message)
    refused("bad.onnx -o out", message, opt.main)


def test_unsupported_operators_are_all_listed(refused):
    nodes = [
        helper.make_node("Multinomial", ["x"], ["a"], "first"),
        helper.make_node("Frobnicate", ["a"], ["b"], "second", domain="com.example"),
        helper.make_node("Multinomial", ["b"], ["y"], "third"),
    ]
    onnx.save(make_model(nodes, {"x": [2, 2]}), "u.onnx")
    refused(
        "compile u.onnx -o out",
        "Multinomial: nodes 'first', 'third'.*com.example.Frobnicate: node 'second'",
    )


def test_a_name_that_is_not_utf_8(refused):
    Path("bad.onnx").write_bytes(Path("m.onnx").read_bytes().replace(b"relu", b"rel\xff"))
    refused("compile bad.onnx -o out", "is not UTF-8")


def test_an_unbound_dimension_shows_the_flag(refused):
    onnx.save(small_network(["N", 3, "height", 12]), "h.onnx")
    refused(
        "compile h.onnx -o out", r'size for height; pass --input-shapes "data:\[1,3,height,12\]"'
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input-shapes", "dta:[1,3,12,12]"], "no input 'dta'; did you mean 'data'"),
        (["--input-shapes", "data:[1,3,12]"], r"declares input 'data' as \[1,3,12,12\]"),
        (["--input-shapes", "data=1x3x12x12"], "cannot read --input-shapes"),
        (["--input-shapes", "data:[-1,3,12,12]"], "whole numbers"),
        (
            ["--target", "llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx215"],
            "did you mean 'skylake-avx512'",
        ),
        (["--target", "llvm -mattr=+avx9"], "feature 'avx9'"),
        (["--target", "llvm -cpu=haswell"], "did you mean '-mcpu'"),
        (["--target", "lvm"], "did you mean 'llvm'"),
        (["--disabled-pass", "relay-fuse-op"], "did you mean 'relay-fuse-ops'"),
        (["--disabled-pass", "te-to-tir"], "cannot be disabled"),
        (["--dump-code", "tri"], "did you mean 'tir'"),
        (["-O", "4"], "0 to 3"),
        (["--frobnicate"], "unrecognized arguments"),
        (["-o", "nowhere/m.tar"], "no folder 'nowhere'"),
        (["-o", "m.onnx"], "would overwrite the input"),
    ],
)
def test_a_wrong_compile_flag(refused, flags, message):
    refused(["compile", "m.onnx", "-o", "out", *flags], message)


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("to-fuse", "did you mean 'to-fused'"),
        ("to-te{targt=llvm}", "targt"),
        ("to-te{", "list of passes"),
        ("to-te,tir-place-storage", "run to-tir first"),
        ("to-fused,te-to-tir", "run to-te first"),
    ],
)
def test_a_wrong_pass(refused, passes, message):
    refused(["m.onnx", "-p", passes, "-o", "out"], message, opt.main)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "relay.relu",
            "relay.rleu",
            r"m.mlir:\d+:\d+: there is no op 'relay.rleu'; did you mean 'relay.relu'",
        ),
        ("strides [1, 1]", "strides [2, 1]", r"m.mlir:\d+:\d+: relay.conv: its operands give"),
        ("%data,", "%dat,", "%dat is not defined"),
        ("@main", "@other", "no public function @main"),
        ("format = 1", "format = 2", "format 2.*upgrade"),
    ],
)
def test_broken_ir(refused, old, new, message):
    assert opt.main(["m.onnx", "-o", "m.mlir"]) == 0
    Path("m.mlir").write_text(Path("m.mlir").read_text().replace(old, new))
    refused("compile m.mlir -o out", message)
    refused("run m.mlir -o out", message)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"dta": DATA}, "no input 'dta'; did you mean 'data'"),
        ({"data": DATA[0]}, r"must have shape \[1, 3, 12, 12\], but has \[3, 12, 12\]"),
        ({"data": DATA.astype(np.uint8)}, "must be floating-point .* but is uint8"),
        ({"data": np.array(["cat"])}, "must be floating-point"),
        ({"data": np.array([{}])}, "numeric arrays"),
        ({}, "has no array 'data'"),
    ],
)
def test_wrong_inputs(refused, arrays, message):
    np.savez("bad.npz", **arrays)
    refused("run m.tar -i bad.npz -o out", message)


def test_other_wrong_run_arguments(refused, monkeypatch):
    refused("run m.tar -i missing.npz -o out", "cannot read 'missing.npz'")
    refused("run m.tar -i m.onnx -o out", "not an .npz or .npy")
    np.save("bad.npy", DATA)
    Path("bad.npy").write_bytes(Path("bad.npy").read_bytes().replace(b"}", b" ", 1))
    refused("run m.tar -i bad.npy -o out", "or is damaged")
    refused("run m.onnx -o out", "stepwell compile m.onnx")
    refused("run m.tar --device tpu -o out", "unknown device")
    refused("run m.tar --device gpu -o out", "compile it for the target cuda or nvptx")
    refused("run m.tar --repeat 0", "positive")
    monkeypatch.setenv("STEPWELL_NUM_THREADS", "many")
    refused("run m.tar -i in.npz -o out", "STEPWELL_NUM_THREADS")


def test_inputs_are_converted():
    np.save("bare.npy", np.asfortranarray(DATA.astype(">f8")))
    np.testing.assert_array_equal(run("m.tar", "-i", "bare.npy"), run("m.tar"))
    np.savez("ones.npz", data=np.ones_like(DATA))
    np.testing.assert_array_equal(
        run("m.tar", "--fill-mode", "ones"), run("m.tar", "-i", "ones.npz")
    )


def rewrite_archive(edit):
    with tarfile.open("m.tar") as tar:
        members = {member.name: tar.extractfile(member).read() for member in tar}
    edit(members)
    with tarfile.open("bad.tar", "w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def test_a_damaged_archive(refused, archive):
    for content, message in (
        (b"", "is empty"),
        (b"words" * 200, "not a tar"),
        (archive[:9000], "damaged"),
    ):
        Path("bad.tar").write_bytes(content)
        refused("run bad.tar -o out", message)
    with tarfile.open("m.tar") as tar:
        members = tar.getmembers()
    for member in members:
        for offset in (0, 5, 20, member.size // 2, member.size - 1):
            flipped = bytearray(archive)
            flipped[member.offset_data + offset] ^= 1
            Path("bad.tar").write_bytes(flipped)
            refused("run bad.tar -o out", "damaged")
        rewrite_archive(lambda members, name=member.name: members.pop(name))
        refused("run bad.tar -o out", f"has no {member.name}")
    rewrite_archive(
        lambda members: members.update({"mod.json": json.dumps({"format": 3}).encode()})
    )
    refused("run bad.tar -o out", "format version 3.*upgrade")


def test_an_internal_error_names_the_pass_and_leaves_a_reproducer(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with monkeypatch.context() as broken:
        broken.setattr(CsePass, "apply", lambda *_: 1 / 0)
        assert cli.main(["compile", "m.onnx"]) == 1
    reproducer = re.search(
        r"in pass 'relay-cse'.*The file (\S+)", capsys.readouterr().err, re.DOTALL
    )[1]
    np.testing.assert_array_equal(run(reproducer), run("m.tar"))


def test_a_dump_does_not_replace_the_model(refused):
    assert opt.main(["m.onnx", "-o", "m.tar.relay.mlir"]) == 0
    refused("compile m.tar.relay.mlir -o m.tar --dump-code relay", "would overwrite the input")
