"""Seeded bodies of kernels in low TIR, for what models seldom ask of a code generator."""

import itertools
import math
import random

import numpy as np

from stepwell.support.index import substitute, variable
from stepwell.support.index.expr import Expr, Product, maximum, minimum
from stepwell.support.index.text import format_index

_NEAR_LIMITS = [2**15, 2**16 + 1, 2**24, 2**30, 2**31 - 1, 2**31, 2**32 + 3]
_BOUNDS = {"%bx": 2**10, "%tx": 2**10, "%i": 2**32}


def _bound(index):
    """On its magnitude, and on that of every step in computing it."""
    if isinstance(index, int):
        return abs(index)
    total = abs(index.constant)
    for atom, scale in index.terms.items():
        combine = math.prod if isinstance(atom, Product) else max
        parts = map(_bound, atom.operands) if atom.operands else [_BOUNDS[atom.key]]
        total += abs(scale) * combine(parts)
    return total


def _random_index(chance, leaves, depth):
    """Earlier results join `leaves`, so that parts repeat."""
    if depth == 0:
        return chance.choice(leaves)
    a, b = (_random_index(chance, leaves, depth - 1) for _ in range(2))
    n = chance.choice([chance.randrange(2, 30), chance.randrange(30, 999)] * 4 + _NEAR_LIMITS)
    sums = [a + b, a - b, a * n + b, n - a, a * b, minimum(a, b), maximum(a, n)]
    index = chance.choice([*sums, a // n, a % n, a // (b % 5 + 1), a % (b % 7 + 2)])
    if not isinstance(index, Expr) or _bound(index) > 2**62 or len(format_index(index)) > 120:
        return a
    leaves.append(index)
    return index


def random_indices(seed, blocks, threads, count):
    """A body that stores indices and tests of them, and what %out must then hold."""
    chance, start = random.Random(seed), 2**31 - 1 - seed % 3
    leaves = [variable(name) for name in ["%bx", "%tx"] * 4 + ["%i"]]
    indices = [_random_index(chance, leaves, 1 + k % 4) for k in range(count)]
    lines = []
    for k, index in enumerate(indices):
        text = format_index(index)
        place = f"((%bx * {threads} + %tx) * 2 + %i - {start}) * {count * 2} + {k * 2}"
        lines += [
            f"%v{k} = tir.index {text} : index",
            f"%w{k} = tir.cast %v{k} : index to i64",
            f"tir.store %w{k}, %out[{place}]",
            f"%t{k} = tir.test {text} >= %tx : i1",
            f"%u{k} = tir.cast unsigned %t{k} : i1 to i64",
            f"tir.store %u{k}, %out[{place} + 1]",
        ]
    expected = [
        (value := substitute(index, {"%bx": bx, "%tx": tx, "%i": i}), value >= tx)
        for bx, tx, i in itertools.product(range(blocks), range(threads), (start, start + 1))
        for index in indices
    ]
    body = "\n".join([f"tir.for %i in {start} to {start + 2} {{", *lines, "}"])
    return body, np.array(expected, np.int64).ravel()


class RandomAccesses:
    """Loads and stores of int32 that overlap, in loops and branches, on each kind of memory.

    Each thread has `CELLS` elements of each buffer, and %a and %out have thrice as many.
    """

    CELLS, THREADS = 16, 4

    def __init__(self, seed, length=70):
        self._chance, self._names, self._lines = random.Random(seed), itertools.count(), []
        size, at = self.CELLS, f"%tx * {self.CELLS * 12}"
        part = f"!tir.buffer<{size}xi32>"
        self._lines += [
            f'%own = tir.alloc "stack" : {part}',
            f'%all = tir.alloc "shared" : !tir.buffer<{size * self.THREADS}xi32>',
            f"%common = tir.view %all at %tx * {size * 4} : {part}",
            f"%global = tir.view %out at {at} : {part}",
        ]
        for k, name in enumerate(("global", "own", "common")):
            self._lines += [
                f"%{name}_in = tir.view %a at {at} + {k * size * 4} : {part}",
                f"tir.copy {size * 4} bytes from %{name}_in to %{name}",
                f"%{name}_end = tir.view %{name} at 8 : !tir.buffer<{size - 2}xi32>",
            ]
        self._block(length, [], ["%tx"])
        for k, name in enumerate(("own", "common"), 1):
            self._lines += [
                f"%{name}_out = tir.view %out at {at} + {k * size * 4} : {part}",
                f"tir.copy {size * 4} bytes from %{name} to %{name}_out",
            ]
        self.body = "\n".join(self._lines)

    def _define(self, text):
        self._lines.append(f"{(name := f'%x{next(self._names)}')} = {text}")
        return name

    def _place(self, lanes, counters):
        """Counters are below 4."""
        choose = self._chance.choice
        buffer = choose(["%own", "%common", "%global"]) + choose(["", "", "_end"])
        counter = choose(counters)
        start = choose(
            [0, 1, 2, 4, counter, f"{counter} mod 2 * 4", f"({counter} + %tx) mod 3 * 2"]
        )
        step = choose(["lane", "lane", "lane", "lane * 2", "3 - lane"]) if lanes else 0
        return f"{buffer}[{start} + {step}]"

    def _test(self, lanes, counters):
        index = self._chance.choice(counters) + " + lane" * bool(lanes)
        return self._define(f"tir.test ({index}) mod 3 < 2 : {_type('i1', lanes)}")

    def _value(self, lanes, values, counters):
        """One that is waiting for a user, or else a new load."""
        if (known := [v for v in values if v[1] == lanes]) and self._chance.random() < 0.7:
            chosen = self._chance.choice(known)
            if self._chance.random() < 0.8:
                values.remove(chosen)
            return chosen[0]
        place, type_ = self._place(lanes, counters), _type("i32", lanes)
        if lanes and self._chance.random() < 0.2:
            mask = self._test(lanes, counters)
            return self._define(f"tir.masked_load {place} where {mask} : {type_}")
        return self._define(f"tir.load {place} : {type_}")

    def _block(self, length, values, counters):
        chance, lines = self._chance, self._lines
        for _ in range(length):
            lanes, roll = chance.choice([None, 2, 4, 4]), chance.random()
            type_, x = _type("i32", lanes), self._value(lanes, values, counters)
            if roll < 0.4:
                op, y = chance.choice(["addi", "subi"]), self._value(lanes, values, counters)
                values.append((self._define(f"arith.{op} {x}, {y} : {type_}"), lanes))
            elif roll < 0.5 and lanes:
                mask = self._test(lanes, counters)
                lines.append(f"tir.masked_store {x}, {self._place(lanes, counters)} where {mask}")
            elif roll < 0.8 or length < 3:
                lines.append(f"tir.store {x}, {self._place(lanes, counters)}")
            elif roll < 0.9:
                counter, end = f"%i{next(self._names)}", chance.choice([3, *counters])
                begin, kind = chance.choice([0, 0, *counters]), chance.choice(["", "unroll"])
                lines.append(
                    f"tir.for {counter} in {begin} to {end} {kind * (begin == 0 and end == 3)} {{"
                )
                self._block(length // 12 + 1, [*values, (x, lanes)], [*counters, counter])
                lines.append("}")
            else:
                result = self._define(f"tir.if {self._test(None, counters)} -> {type_} {{")
                for end in ("} else {", "}"):
                    self._block(chance.choice([0, 0, 3]), inner := [*values, (x, lanes)], counters)
                    yielded = self._value(lanes, inner, counters)
                    lines += [f"tir.yield {yielded}", end]
                values.append((result, lanes))


def _type(element, lanes):
    return f"vector<{lanes}x{element}>" if lanes else element
