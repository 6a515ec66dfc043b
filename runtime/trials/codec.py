"""Jobs and their results as bytes, for another machine. Only the classes listed here can be named.

The bytes are a line of JSON, and then the content of each array and file that it refers to.
"""

import dataclasses
import json
import math
import signal
from typing import Any

import numpy as np

from stepwell.runtime.trials.arguments import Fill, WinogradWeights
from stepwell.runtime.trials.gpus import Card, FindCard, TimeOnGpu
from stepwell.runtime.trials.kernels import Candidate, Code, Expected, RunOnVta, RunReference, Time
from stepwell.runtime.trials.models import BuiltModel, Race
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.errors import RunError, StepwellError
from stepwell.support.outcomes import Outcome, Unit

TRIAL_FORMAT = 1
JOBS = (FindCard, Race, RunOnVta, RunReference, Time, TimeOnGpu)
_PARTS = (BuiltModel, Candidate, Card, Code, Expected, Fill, Outcome, Timing, WinogradWeights)
_CLASSES: dict[str, Any] = {kind.__name__: kind for kind in (*JOBS, *_PARTS)}


def encode(value: object) -> bytes:
    content = bytearray()

    def stored(data: bytes) -> list[int]:
        content.extend(data)
        return [len(content) - len(data), len(content)]

    def tree(value: Any) -> Any:
        if type(value) in _CLASSES.values():
            names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
            return [type(value).__name__, *(tree(getattr(value, name)) for name in names)]
        match value:
            case Unit():
                return ["unit", value.value]
            case np.ndarray():
                return ["array", value.dtype.name, value.shape, *stored(value.tobytes())]
            case bytes():
                return ["bytes", *stored(value)]
            case dict():
                return ["dict", {key: tree(item) for key, item in value.items()}]
            case list() | tuple():
                return ["list" if isinstance(value, list) else "tuple", *map(tree, value)]
        return value

    return json.dumps([TRIAL_FORMAT, tree(value)]).encode() + b"\n" + content


def decode(data: bytes) -> Any:
    line, _, content = data.partition(b"\n")

    def value(tree: Any) -> Any:
        match tree:
            case ["unit", name]:
                return Unit(name)
            case ["array", dtype, shape, start, end] if np.dtype(dtype).kind in "biuf":
                array = np.frombuffer(content[start:end], dtype, math.prod(shape))
                return array.reshape(shape)
            case ["bytes", start, end]:
                return content[start:end]
            case ["dict", items]:
                return {key: value(item) for key, item in items.items()}
            case ["list", *items]:
                return list(map(value, items))
            case ["tuple", *items]:
                return tuple(map(value, items))
            case [name, *fields]:
                return _CLASSES[name](*map(value, fields))
        return tree

    try:
        version, root = json.loads(line)
        if version != TRIAL_FORMAT:
            raise StepwellError(
                f"a trial has format version {version}, and this Stepwell reads {TRIAL_FORMAT}; "
                "tuning needs the same version of Stepwell on both machines"
            )
        return value(root)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise StepwellError("a trial is malformed") from None


def perform(data: bytes, seconds: float) -> bytes:
    """Run an encoded job. If it takes over `seconds`, SIGALRM ends this process."""
    if not isinstance(job := decode(data), JOBS):
        raise StepwellError("a trial is malformed")
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return encode(job())
    except MemoryError:  # the candidate's fault, and no reason to stop tuning
        raise RunError("the device is out of memory") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
