"""The wheel holds the whole tree, and works when installed far from it."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.harness import assert_match, normal, run_onnxruntime, small_network

ROOT = Path(__file__).parent.parent


def source_files():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    return {
        f"{package.replace('.', '/')}/{path.relative_to(ROOT / folder)}"
        for package, folder in settings["package-dir"].items()
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".ll", ".typed", ".html", ".css", ".js", ".c", ".h")
    }


@pytest.mark.wheel
def test_the_installed_wheel_compiles_and_runs(tmp_path):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as content:
        assert {n for n in content.namelist() if n.startswith("stepwell/")} == source_files()

    run(sys.executable, "-m", "venv", "env")
    run("env/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", wheel)
    onnx.save(model := small_network(), tmp_path / "m.onnx")
    np.save(tmp_path / "data.npy", data := normal(1, 3, 12, 12))
    run("env/bin/stepwell-opt", "m.onnx", "-p", "to-te", "-o", "m.mlir")
    run("env/bin/stepwell", "compile", "m.mlir")
    run("env/bin/stepwell", "compile", "m.onnx", "--target", "nvptx", "-o", "gpu.tar")
    expected = run_onnxruntime(model, {"data": data})
    for archive, device in (("module.tar", "cpu"), ("gpu.tar", "emulate")):
        run("env/bin/stepwell", "run", archive, "--device", device, "-i", "data.npy", "-o", "y.npz")
        assert_match([np.load(tmp_path / "y.npz")["output_0"]], expected)
    if sys.platform == "linux":
        run("env/bin/stepwell", "compile", "m.onnx", "--output-format", "c", "-o", "in_c")
        run("make", "-C", "in_c")
