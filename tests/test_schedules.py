"""Random legal schedules over a chain of stencils must not change its result."""

import random

import numpy as np
import pytest

from tests.harness import assert_match, parsed, run_compiled

# Integers, so that any order of summing is exact.
PIPELINE = """
!in = !relay.tensor<{h}x{w}xi32>
!padded = !relay.tensor<{padded_h}x{w}xi32>
func.func @main(%x: !in) -> !in {{
  %a = te.compute (%i, %j) -> !padded {{
    %inside = tir.test %i >= 2 and %i < {h} + 2 : i1
    %v = tir.if %inside -> i32 {{
      %e = te.read %x[%i - 2, {w} - 1 - %j] : i32
      tir.yield %e
    }} else {{
      %seven = arith.constant 7 : i32
      tir.yield %seven
    }}
    te.yield %v
  }}
  %b = te.compute (%i, %j) reduce (%k < 5, %l < 2) -> !in {{
    %e = te.read %a[%i + %k, (%j + %l) floordiv 2] : i32
    te.yield %e
  }} from (0 : i32) combine (%old, %new) {{
    %sum = arith.addi %old, %new : i32
    te.yield %sum
  }}
  %c = te.compute (%i, %j) -> !in {{
    %e = te.read %b[%i, %j] : i32
    %f = te.read %b[min(%i + 1, {h} - 1), %j] : i32
    %g = arith.muli %e, %f : i32
    te.yield %g
  }}
  %d = te.compute (%i, %j) -> !in {{
    %e = te.read %c[%i, (%j + 3) mod {w}] : i32
    %f = te.read %c[%i, %j] : i32
    %row = tir.cast %i : index to i32
    %g = arith.subi %e, %f : i32
    %r = arith.addi %g, %row : i32
    te.yield %r
  }}
  te.schedule {{
{schedule}
  }}
  func.return %d : !in
}}
"""


def in_numpy(x):
    h, w = x.shape
    a, j = np.pad(x[:, ::-1], [(2, 2), (0, 0)], constant_values=7), np.arange(w)
    b = sum(a[k : k + h, (j + tap) // 2] for k in range(5) for tap in range(2))
    c = b * b[np.minimum(np.arange(h) + 1, h - 1)]
    return (c[:, (j + 3) % w] - c + np.arange(h)[:, None]).astype(np.int32)


def schedule_stage(rng, stage, lines):
    """Returns the loops that another stage may be computed at. Reduced loops end in `r`."""
    loops = [f"%{stage}0", f"%{stage}1"] + ([f"%{stage}2r", f"%{stage}3r"] if stage == "b" else [])
    lines.append(f"{', '.join(loops)} = te.axes %{stage}")
    short = set()
    for step in range(4, 4 + rng.randint(0, 5)):
        position = rng.randrange(len(loops))
        suffix, action = "r" * loops[position].endswith("r"), rng.random()
        if action < 0.5:
            new, how = (
                [f"%{stage}{step}{part}{suffix}" for part in "oi"],
                rng.choice(["by", "by", "into"]),
            )
            lines.append(f"{', '.join(new)} = te.split {loops[position]} {how} {rng.randint(1, 5)}")
            short.add(new[how == "by"])
            loops[position : position + 1] = new
        elif action < 0.75:
            rng.shuffle(loops)
            lines.append(f"te.reorder {', '.join(loops)}")
        elif len(pair := loops[position : position + 2]) == 2 and pair[1].endswith("r") == bool(
            suffix
        ):
            loops[position : position + 2] = [f"%{stage}{step}f{suffix}"]
            lines.append(f"{loops[position]} = te.fuse {', '.join(pair)}")
    for position, loop in enumerate(loops):
        if loop in short and not loop.endswith("r") and rng.random() < 0.5:
            lines.append(f"te.vectorize {loop}")
            return loops[:position]
        if loop in short and rng.random() < 0.3:
            lines.append(f"te.unroll {loop}")
        elif not loop.endswith("r") and rng.random() < 0.2:
            lines.append(f"te.parallel {loop}")
    return loops


def random_schedule(rng):
    lines, sites = [], []
    for stage in "dcba":
        if stage in "ca" and rng.random() < 0.25:
            lines.append(f"te.compute_inline %{stage}")
            continue
        if sites and rng.random() < 0.8:
            sites = sites[: rng.randrange(len(sites)) + 1]
            lines.append(f"te.compute_at %{stage}, {sites[-1]}")
        else:
            sites = []
        sites += schedule_stage(rng, stage, lines)
    return "\n".join(lines)


@pytest.mark.parametrize(
    "seed", [*range(80), *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(80, 1000))]
)
def test_a_schedule_keeps_the_answer(seed):
    rng = random.Random(seed)
    h, w = rng.randint(1, 13), rng.randint(2, 13)
    text = PIPELINE.format(h=h, w=w, padded_h=h + 4, schedule=random_schedule(rng))
    x = np.random.default_rng(seed).integers(-50, 50, (h, w), np.int32)
    assert_match(run_compiled(parsed(text), [x]), [in_numpy(x)], note=text)
