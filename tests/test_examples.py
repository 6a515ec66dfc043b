"""The examples run."""

import re

from examples import classify


def test_the_demo_without_a_network(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(classify, "download", lambda *_: None)
    classify.main(["--folder", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "seeded weights" in printed
    assert len(re.findall(r"%  class \d+", printed)) == 5
    dumps = re.findall(r"^  \S+/(resnet18\.tar\.[\w.-]*(?:mlir|ll))", printed, re.MULTILINE)
    assert len(dumps) == 6 and all((tmp_path / name).stat().st_size for name in dumps)
