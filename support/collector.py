"""Keeping Python's cycle collector out of the compiler's way."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 1_000_000


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For a process that only compiles: imports and IR make many objects, and little garbage."""
    usual = gc.get_threshold()
    gc.set_threshold(_YOUNG_OBJECTS, *usual[1:])
    try:
        yield
    finally:
        gc.freeze()  # so that going back does not start the very collection that was put off
        gc.unfreeze()
        gc.set_threshold(*usual)
        atexit.unregister(gc.freeze)
        atexit.register(gc.freeze)  # nor need the interpreter collect on its way out
