"""The project's own bookkeeping: every op and pass is registered, tested and documented."""

import importlib
import re
from pathlib import Path

import pytest

from stepwell.dialects import relay, te, tir, vta
from stepwell.lowering.operators import DEFINITIONS
from stepwell.lowering.pipelines import PASSES, PIPELINES
from stepwell.reference.evaluate import MEANINGS
from stepwell.tools.universe import PASS_NAMES

ROOT = Path(__file__).parent.parent
LIT = ROOT / "tests/filecheck"
DIALECTS = [relay.Relay, te.Te, tir.Tir, vta.Vta]


def missing_from(text, names):
    return {name for name in names if not re.search(rf"{re.escape(name)}(?![\w-])", text)}


@pytest.mark.parametrize("kind", ["ROUNDTRIP", "DIAGNOSE|not stepwell-opt"], ids=["ops", "invalid"])
@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_every_op_has_a_round_trip_and_a_verifier_test(dialect, kind):
    files = [path.read_text() for path in (LIT / "dialects" / dialect.name).glob("*.mlir")]
    text = "\n".join(file for file in files if re.search(rf"RUN:.*({kind})", file))
    assert not missing_from(text, [op.name for op in dialect.operations])


def test_every_pass_is_registered_tested_and_documented():
    assert set(PASS_NAMES) == {*PASSES, *PIPELINES}
    lines = [line for path in LIT.rglob("*.mlir") for line in path.read_text().splitlines()]
    assert not missing_from("\n".join(line for line in lines if "RUN:" in line), PASS_NAMES)
    assert not missing_from((ROOT / "docs/reference.md").read_text(), PASS_NAMES)


def test_every_op_is_documented():
    names = [op.name for dialect in DIALECTS for op in dialect.operations]
    assert not missing_from((ROOT / "docs/reference.md").read_text(), names)


def test_every_module_attribute_is_documented():
    names = re.findall(r'"(stepwell\.\w+)"', (ROOT / "dialects/module.py").read_text())
    assert names and not missing_from((ROOT / "docs/ir.md").read_text(), names)


def test_every_relay_op_has_a_meaning_and_a_definition():
    ops = {op for op in relay.Relay.operations if issubclass(op, relay.RelayOp)}
    computing = ops - {relay.WeightOp, relay.ParamOp}
    assert set(MEANINGS) == computing
    assert set(DEFINITIONS) == computing - {relay.BatchNormOp}


def test_the_public_names_are_documented():
    paths = [path.relative_to(ROOT / "api").with_suffix("") for path in ROOT.glob("api/**/*.py")]
    parts = [[part for part in path.parts if part != "__init__"] for path in paths] + [["runtime"]]
    public = [".".join(["stepwell", *p]) for p in parts if not any(x.startswith("_") for x in p)]
    modules = list(map(importlib.import_module, public))
    names = [name for module in modules for name in module.__all__ if hasattr(module, name)]
    assert len(names) == sum(len(module.__all__) for module in modules)
    pages = "\n".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    assert not missing_from(pages, names)


def test_every_converter_is_documented():
    from stepwell.frontend.onnx.node import CONVERTERS

    assert not missing_from((ROOT / "docs/onnx.md").read_text(), CONVERTERS)
