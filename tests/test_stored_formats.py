"""Files written by earlier releases must open whole. Add to `tests/stored/`; never regenerate it.

Each folder holds one tiny network with seeded weights at every level of IR and as an archive, with
an input and ONNX Runtime's output for it. That of `dynamic-1` has symbols, a loop and a branch.
"""

from pathlib import Path

import numpy as np
import pytest

from stepwell.targets.target import parse_target
from stepwell.tools import cli
from tests.harness import assert_match

STORED = Path(__file__).with_name("stored")
FILES = sorted(path for path in STORED.glob("*/*") if path.suffix in (".mlir", ".tar"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_file_runs(path, tmp_path):
    if not parse_target("llvm -mtriple=x86_64-linux-gnu").is_host_platform:
        pytest.skip("the stored files target x86-64 Linux")
    flags = ["-i", str(path.with_name("input.npy")), "-o", str(tmp_path / "out.npz")]
    assert cli.main(["run", str(path), *flags]) == 0
    assert_match(
        [np.load(tmp_path / "out.npz")["output_0"]], [np.load(path.with_name("output.npy"))]
    )
