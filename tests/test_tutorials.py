"""Scripts in the manner of TVM's tutorials, each checking its numbers, and habits they rely on."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import stepwell
from stepwell import te

SCRIPTS = sorted((Path(__file__).parent / "tutorials").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_tutorial(script):
    np.random.seed(0)
    runpy.run_path(str(script), run_name="__main__")


def test_a_placed_argument_is_still_computed_whole():
    a = te.placeholder((9,), name="A")
    first = a + 1
    second = first * 2
    last = te.compute((4,), lambda i: second[2 * i])  # reads only a part
    s = te.create_schedule(last.op)
    s[second].compute_at(s[last], last.op.axis[0])
    s[first].compute_at(s[second], second.op.axis[0])
    x, middle, out = np.arange(9, dtype="float32"), np.zeros(9, "float32"), np.zeros(4, "float32")
    stepwell.build(s, [a, second, last])(x, middle, out)
    assert middle.tolist() == ((x + 1) * 2).tolist() and out.tolist() == [2, 6, 10, 14]


def test_fusing_no_loops_is_refused():
    out = te.placeholder((4,)) + 1
    with pytest.raises(stepwell.ScheduleError, match="one or more loops of T_add"):
        te.create_schedule(out.op)[out].fuse()


def test_a_typed_integer_constant():
    value = stepwell.tir.IntImm("int64", 3)
    assert (value.dtype, value.value) == ("int64", 3)
