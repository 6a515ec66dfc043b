"""The examples run. Each checks its own numbers against NumPy."""

import re

import pytest

from examples import (
    classify,
    matmul,
    reduction,
    tensorize,
    vector_add,
    vta_conv,
    vta_matmul,
    vta_network,
    vta_vector_add,
)
from stepwell.vta.testing import simulator
from tests.test_vta_tools import layers_for_vta


def test_the_demo_without_a_network(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(classify, "download", lambda *_: None)
    classify.main(["--folder", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "seeded weights" in printed
    assert len(re.findall(r"%  class \d+", printed)) == 5
    dumps = re.findall(r"^  \S+/(resnet18\.tar\.[\w.-]*(?:mlir|ll))", printed, re.MULTILINE)
    assert len(dumps) == 6 and all((tmp_path / name).stat().st_size for name in dumps)


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        (vector_add, "in 0 to 4 vectorize"),
        (reduction, "%sums.rf"),
        (tensorize, 'call_extern "scaled_rows"'),
    ],
    ids=["vector_add", "reduction", "tensorize"],
)
def test_an_example_prints_its_loops(example, printed, capsys):
    example.main()
    assert printed in capsys.readouterr().out


def test_every_step_of_the_matrix_product(capsys):
    matmul.main(256)
    assert capsys.readouterr().out.count("GFLOP/s") == len(matmul.STEPS) + 1


@pytest.mark.parametrize("behaviour", ["fsim", "hardware"])
@pytest.mark.parametrize(
    ("example", "counter"),
    [(vta_vector_add, r"acc_load_nbytes +8,192\n"), (vta_matmul, r"gemm_counter +4,096\n")],
    ids=["vector_add", "matmul"],
)
def test_a_schedule_for_vta(example, counter, behaviour, capsys):
    with simulator.configure(behaviour=behaviour, checks=True):
        example.main()
    assert re.search(counter, capsys.readouterr().out)


def test_virtual_threads_hide_latency(capsys):
    with simulator.configure(behaviour="hardware", checks=True):
        vta_conv.main()
    printed = capsys.readouterr().out
    one, two = (int(n.replace(",", "")) for n in re.findall(r"([\d,]+) cycles", printed))
    assert two < 0.9 * one
    assert re.search(r"gemm_counter +451,584\n", printed)


def test_a_network_on_vta_without_a_download(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(classify, "download", lambda *_: None)
    monkeypatch.setattr(vta_network, "resnet18", lambda _: layers_for_vta(224, stride=16))
    vta_network.main(["--folder", str(tmp_path)])
    printed = capsys.readouterr().out
    assert re.search(r"gemm_counter +[1-9]", printed)
    assert len(re.findall(r"%  class \d+", printed)) == 5
