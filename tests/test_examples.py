"""The examples run. Each checks its own numbers against NumPy."""

import re

import pytest

from examples import classify, matmul, reduction, tensorize, vector_add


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
