"""What a process that serves a model for a long time relies on."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from stepwell import ArchiveError
from stepwell._building import build
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.pipelines import Options
from stepwell.runtime import archive
from stepwell.runtime.executable import Instance
from stepwell.support.formats import ARCHIVE_FORMAT
from tests.harness import assert_match, imported, make_model, normal, run_onnxruntime, small_network

MODEL = small_network([1, 3, 24, 24])
_MANY_RUNS = """
import sys, numpy as np, stepwell
from stepwell.contrib import graph_executor

def resident_kb():
    return int(open("/proc/self/statm").read().split()[1]) * 4

library = stepwell.runtime.load_module(sys.argv[1])
module = graph_executor.GraphModule(library["default"](stepwell.cpu()))
samples = list(np.load(sys.argv[2]).values())

def serve(count):
    for turn in range(count):
        module.set_input(0, samples[turn % len(samples)])
        module.run()
        module.get_output(0)

serve(2000)
before = resident_kb()
serve(int(sys.argv[3]))
print(resident_kb() - before)
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    build(*imported(MODEL), Options()).save(path := tmp_path_factory.mktemp("serving") / "m.tar")
    return path


def growth_kb(path, samples, runs):
    np.savez(inputs := path.with_suffix(".npz"), *samples)
    command = [sys.executable, "-c", _MANY_RUNS, path, inputs, str(runs)]
    return int(subprocess.run(command, check=True, capture_output=True, timeout=600).stdout)


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads memory through /proc")
@pytest.mark.parametrize("runs", [20_000, pytest.param(100_000, marks=pytest.mark.sweep)])
class TestMemoryStaysFlat:
    """The smallest leak, of 16 bytes a run, would show."""

    def test_with_fixed_shapes(self, saved, runs):
        assert growth_kb(saved, [normal(1, 3, 24, 24)], runs) < 200

    def test_with_sizes_that_change_and_depend_on_data(self, tmp_path, runs):
        nodes = [helper.make_node("Relu", ["x"], ["r"]), helper.make_node("NonZero", ["r"], ["y"])]
        weights = OnnxWeights(model := make_model(nodes, {"x": ["n", 4]}), None)
        built = build(import_model(model, weights, dynamic=True), weights, Options())
        built.save(tmp_path / "m.tar")
        assert growth_kb(tmp_path / "m.tar", [normal(n, 4) for n in (1, 40, 7)], runs) < 200


def test_eight_threads_with_an_instance_each(saved):
    executable, together = archive.read_archive(saved), threading.Barrier(8)
    inputs = [normal(1, 3, 24, 24, seed=seed) for seed in range(8)]

    def work(data):
        instance, results = Instance(executable, 2), []
        together.wait()
        for _ in range(50):
            instance.set_input(0, data)
            instance.run()
            results.append(instance.output(0))
        return results

    with ThreadPoolExecutor(8) as pool:
        for data, results in zip(inputs, pool.map(work, inputs), strict=True):
            assert_match(results, run_onnxruntime(MODEL, {"data": data}) * 50)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_no_code_of_a_damaged_or_newer_archive_runs(tmp_path, monkeypatch):
    """The library has a constructor, which leaves a file as soon as it is loaded."""
    monkeypatch.chdir(tmp_path)
    Path("mark.c").write_text(
        "#include <stdio.h>\n"
        '__attribute__((constructor)) static void mark(void) { fclose(fopen("ran", "w")); }\n'
    )
    monkeypatch.setenv("CC", "cc mark.c")
    build(*imported(MODEL), Options()).save("m.tar")
    with tarfile.open("m.tar") as tar:
        whole = {member.name: tar.extractfile(member).read() for member in tar}
    newer = json.loads(whole["mod.json"]) | {"format": ARCHIVE_FORMAT + 1}
    newer["sha256"] = archive._own_digest(newer)
    faults = [({"mod.json": json.dumps(newer).encode()}, "upgrade Stepwell")] + [
        ({name: content[:-2] + bytes([content[-2] ^ 1]) + content[-1:]}, "damaged")
        for name, content in whole.items()
    ]
    for changes, message in faults:
        with tarfile.open("bad.tar", "w") as tar:
            for name, content in (whole | changes).items():
                (member := tarfile.TarInfo(name)).size = len(content)
                tar.addfile(member, io.BytesIO(content))
        with pytest.raises(ArchiveError, match=message):
            archive.read_archive("bad.tar")
        assert not Path("ran").exists()
    archive.read_archive("m.tar")
    assert Path("ran").exists()
