"""The recorded result of each ONNX node test, and the page that is made from them."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

import onnx

from tests.conformance_cases import ROOT, operators

PASS, REFUSED, WRONG, CRASH = "pass", "refused", "wrong", "crash"
PASSES, OTHERS = ROOT / "tests/conformance_passes.txt", ROOT / "tests/conformance_others.txt"
PAGE = ROOT / "docs/conformance.md"

_NOISE = (
    "it expects the rounding noise of NumPy's complex64 FFT, 1.9e-7, where the exact result is 0"
)
DISPUTED = {
    "dft_inverse": _NOISE,
    "dft_inverse_opset19": _NOISE,
}
"""Why ONNX Runtime fails these cases too."""

_INTRODUCTION = """\
# ONNX conformance

<!-- `python -m tests.conformance --update` writes this page. -->

Of the {total:,} node tests of onnx {version}, compiled at `-O3` and run through
[`stepwell.onnx_backend`](onnx.md#the-backend-interface):

| Pass | Refused | Wrong | Crash |
|---:|---:|---:|---:|
| {pass:,} | {refused:,} | {wrong:,} | {crash:,} |

A case passes if each output has the expected type and shape, floats are within the case's own
tolerances, and other elements are equal. It is refused if Stepwell raises a `StepwellError` that is
not an `InternalError`. Any other exception, or the death of the process, is a crash.

## Cases that count as wrong

ONNX Runtime fails these too, and a test checks that Stepwell gives what ONNX Runtime does.

| Case | Why |
|---|---|
{disputed}

## Running them

| Command | Runs |
|---|---|
| `python -m tests.conformance [PATTERN...]` | cases natively. A pattern is an operator, such as `Conv`, or a name, such as `'conv_*'`. `-v` lists the refusals |
| the same with `--reference` | only the importer and the NumPy meaning of Relay, which is much quicker |
| the same with `--update` | natively, and then rewrites this page and `tests/conformance_*.txt` for those cases |
| `make test` | every case through the reference, and natively the passes whose name's CRC-32 divides by 40 |
| `make sweep` | every case natively |

The first run generates the cases, and keeps them in `build/`.

## By operator

A case that spells out an operator's function body counts under that operator.

| Operator | Pass | Cases | The others |
|---|---:|---:|---|
"""  # noqa: E501


class Result(NamedTuple):
    outcome: str
    detail: str = ""


def read():
    if not PASSES.exists():
        return {}
    others = (line.split(maxsplit=2) for line in OTHERS.read_text("utf-8").splitlines())
    passes = dict.fromkeys(PASSES.read_text().split(), Result(PASS))
    return passes | {name: Result(*result) for name, *result in others}


def write(results):
    ordered = sorted(results.items())
    PASSES.write_text("".join(f"{name}\n" for name, r in ordered if r.outcome == PASS))
    others = (f"{name} {r.outcome} {r.detail}\n" for name, r in ordered if r.outcome != PASS)
    OTHERS.write_text("".join(others), "utf-8")
    PAGE.write_text(page(results), "utf-8")


def _reason(result):
    """The message, without the names of the case's nodes and inputs, and without its advice."""
    if result.outcome != REFUSED:
        return f"**{result.outcome}**"
    if result.detail.startswith("the model uses unsupported operators"):
        return ", ".join(re.findall(r"([\w.]+): nodes? '", result.detail)) + " is not supported"
    text = re.sub(r"(node|input) '[^']*'( \(\w+\))?: ", "", result.detail).partition("; ")[0]
    return re.sub(r"^input '[^']*'", "an input", text).replace("|", "\\|")


def _summary(results):
    reasons, types = Counter(), Counter()
    for reason in map(_reason, results):
        if match := re.fullmatch(r"element type (\w+) is not supported", reason):
            types[match[1]] += 1
        else:
            reasons[reason] += 1
    if types:
        reasons[f"element type {', '.join(sorted(types))}"] = types.total()
    return "; ".join(f"{reason} ({count})" for reason, count in sorted(reasons.items()))


def page(results):
    by_operator, tested = defaultdict(list), operators()
    for name, result in results.items():
        by_operator[tested[name]].append(result)
    counts = Counter(result.outcome for result in results.values())
    totals = {outcome: counts[outcome] for outcome in (PASS, REFUSED, WRONG, CRASH)}
    disputed = "\n".join(f"| `{name}` | {reason} |" for name, reason in DISPUTED.items())
    text = _INTRODUCTION.format(
        total=len(results), version=onnx.__version__, disputed=disputed, **totals
    )
    for operator, own in sorted(by_operator.items()):
        others = [result for result in own if result.outcome != PASS]
        text += f"| {operator} | {len(own) - len(others)} | {len(own)} | {_summary(others)} |\n"
    return text
