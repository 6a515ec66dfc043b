"""ONNX's node tests give their recorded results. docs/conformance.md says how to record them."""

import zlib

import numpy as np
import pytest

from stepwell import InternalError, ModelError
from stepwell.support.host import usable_cores
from tests import conformance, conformance_cases, conformance_records
from tests.conformance_records import CRASH, DISPUTED, PASS, REFUSED, WRONG
from tests.harness import assert_match, run_onnxruntime

RECORDED = conformance_records.read()
_SHARDS, _NATIVE_ONE_IN = 2, 40


def assert_as_recorded(results):
    changed = {n: r for n, r in results.items() if r.outcome != RECORDED[n].outcome}
    assert not changed, "if that is right, run `python -m tests.conformance --update NAME...`"


def test_the_records_cover_every_case_and_meet_the_goal():
    assert RECORDED.keys() == conformance_cases.operators().keys()
    assert sum(result.outcome == PASS for result in RECORDED.values()) >= 1750
    assert {n for n, r in RECORDED.items() if r.outcome in (WRONG, CRASH)} == DISPUTED.keys()
    assert conformance_records.PAGE.read_text("utf-8") == conformance_records.page(RECORDED)


@pytest.mark.parametrize("shard", range(_SHARDS))
def test_every_case_in_the_reference(shard):
    assert_as_recorded(conformance.run_cases(sorted(RECORDED)[shard::_SHARDS], ["--reference"]))


@pytest.mark.parametrize("shard", range(_SHARDS))
def test_a_sample_natively(shard):
    passes = sorted(name for name, result in RECORDED.items() if result.outcome == PASS)
    sample = [name for name in passes if zlib.crc32(name.encode()) % _NATIVE_ONE_IN == 0]
    assert_as_recorded(conformance.run_cases(sample[shard::_SHARDS]))


@pytest.mark.parametrize("name", DISPUTED)
def test_a_disputed_case_goes_as_in_onnx_runtime(name):
    case = conformance_cases.load(name)
    names = [info.name for info in case.model.graph.input]
    expected = run_onnxruntime(case.model, dict(zip(names, case.inputs, strict=True)))
    assert conformance.difference(expected, case)
    assert_match(conformance.run_natively(case.model, case.inputs), expected)


@pytest.mark.sweep
def test_every_case_natively():
    assert_as_recorded(conformance.run_cases(sorted(RECORDED), jobs=usable_cores()))


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (lambda y: [y * np.float32(1.0005)], PASS),
        (lambda y: [y * np.float32(1.002)], WRONG),
        (lambda y: [y * np.nan], WRONG),
        (lambda y: [y.astype(float)], WRONG),
        (lambda y: [y[None]], WRONG),
        (lambda y: [y, y], WRONG),
        (ModelError("no"), REFUSED),
        (InternalError("bug"), CRASH),
        (KeyError("bug"), CRASH),
    ],
)
def test_the_judge(answer, outcome):
    case = conformance_cases.load("add")

    def run(model, inputs):
        if isinstance(answer, Exception):
            raise answer
        return answer(case.outputs[0])

    assert conformance.judge(case, run).outcome == outcome


def test_a_worker_that_dies_is_a_crash_and_is_replaced():
    results = conformance.run_cases(["a case that is not there", "add"], ["--reference"])
    assert [result.outcome for result in results.values()] == [CRASH, PASS]
