"""How long each pass takes."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell.lowering.pipelines import Observer

PassTimes = list[tuple[str, float]]
"""Each pass's name and seconds, in the order that they ended."""
CODE_GENERATION = "(LLVM code generation)"


class Timer(Observer):
    def __init__(self) -> None:
        self.times: PassTimes = []
        self._starts: list[float] = []

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self._starts.append(time.perf_counter())

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self.times.append((step.name, time.perf_counter() - self._starts.pop()))

    def excluding(self, observers: Iterable[Observer]) -> tuple[Observer, ...]:
        """The observers, and this timer placed so that their work is not counted."""
        return (_Stop(self), *observers, _Start(self))

    def add_to_last(self, seconds: Sequence[float]) -> None:
        """Count the same work as the last rows', done elsewhere."""
        for row, more in enumerate(seconds, len(self.times) - len(seconds)):
            name, own = self.times[row]
            self.times[row] = name, own + more

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Count work that is not a pass."""
        start = time.perf_counter()
        yield
        self.times.append((name, time.perf_counter() - start))


class _Start(Observer):
    def __init__(self, timer: Timer) -> None:
        self._timer = timer

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self._timer.before_pass(step, module)


class _Stop(Observer):
    def __init__(self, timer: Timer) -> None:
        self._timer = timer

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self._timer.after_pass(step, module)


def format_times(times: PassTimes) -> str:
    total = sum(seconds for _, seconds in times)
    rows = [
        f"{seconds * 1000:10.2f} {seconds / (total or 1):7.1%}  {name}"
        for name, seconds in (*times, ("total", total))
    ]
    return "\n".join([f"{'time (ms)':>10} {'share':>7}  pass", *rows])
