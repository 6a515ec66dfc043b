"""Definitions of sorting and suppression. Both keep positions in a binary heap."""

from collections.abc import Callable

from stepwell.dialects.relay.sequential import ArgsortOp, SuppressOp
from stepwell.dialects.tir.builder import BOOL, Scalar
from stepwell.lowering.operators.statements import (
    INT64,
    LANES,
    Buffer,
    Statements,
    defines_in_place,
)
from stepwell.support.index import Index, product


class _Heap:
    """Arranges the first `size` slots so that no item is `above` its parent."""

    def __init__(
        self, slots: Buffer, size: Index, above: Callable[[Scalar, Scalar], Scalar]
    ) -> None:
        self._code, self._slots, self._above = slots.code, slots, above
        self._depth = self._halvings(size)
        with self._code.loop("parent", size // 2) as step:
            parent = size // 2 - 1 - step
            self.sink(slots[parent], parent, size)

    def _halvings(self, size: Index) -> Index:
        if isinstance(size, int):
            return (size // 2).bit_length()
        code = self._code
        count = code.cell("depth", code.integer(0))
        with code.loop("bit", 63, 1) as bit:
            count[()] += (code.integer(size) >> code.integer(bit)).minimum(1)
        return count[()].as_index()

    def sink(self, item: Scalar, start: Index, size: Index) -> None:
        """Put `item` in place of what is at `start`, and restore the order below that."""
        code, slots = self._code, self._slots
        hole = code.cell("hole", code.integer(start))
        sinking, last = code.cell("sinking", code.constant(True, BOOL)), code.integer(size - 1)
        with code.loop("level", self._depth):
            left = hole[()] * 2 + 1
            with code.provided(sinking[()] & (left <= last)):
                right = (left + 1).minimum(last)
                child = self._above(slots[right], slots[left]).select(right, left)
                sinking[()] = rises = self._above(slots[child], item)
                with code.provided(rises):
                    slots[hole[()]], hole[()] = slots[child], child
        slots[hole[()]] = item

    def pop(self, size: Index) -> Scalar:
        """The top of a heap of `size` items, which is then one shorter."""
        top = self._slots[0]
        self.sink(self._slots[size - 1], 0, size - 1)
        return top


def _less(a: Scalar, b: Scalar) -> Scalar:
    return (a < b) | (b.differs(b) & a.equals(a)) if a.dtype.kind == "f" else a < b


def _precedes(rows: Buffer, width: Index, descending: bool, a: Scalar, b: Scalar) -> Scalar:
    """Whether row `a` sorts before row `b`. No two tie, which makes a heap sort stable."""
    answer = rows.code.cell("precedes", a < b)
    with rows.code.loop("column", width) as step:  # backwards, so that the first difference decides
        first, second = (rows[row, width - 1 - step] for row in ((b, a) if descending else (a, b)))
        answer[()] = _less(first, second) | (answer[()] & ~_less(second, first))
    return answer[()]


@defines_in_place(ArgsortOp)
def _argsort(code: Statements, op: ArgsortOp, x: Buffer, result: Buffer) -> None:
    """The heap holds the best rows so far, with the worst on top, so time goes as N log K."""
    (*leading, size, width), count = op.input_types[0].shape, op.type.shape[-1]
    lists = product(leading)
    x, result = x.viewed(lists, size, width), result.viewed(lists, count)
    code.check(code.holds(size - count), op.failure)
    with code.tasks("list", lists, size * width) as task:
        slots = result.part(task)

        def follows(a: Scalar, b: Scalar) -> Scalar:
            return _precedes(x.part(task), width, op.descending is not None, b, a)

        with code.loop("i", count) as i:
            slots[i] = code.integer(i)
        with code.provided(code.holds(count - 1, size - count)):
            heap = _Heap(slots, count, follows)
            with (
                code.loop("i", size, count) as i,
                code.provided(follows(slots[0], code.integer(i))),
            ):
                heap.sink(code.integer(i), 0, count)
            with code.loop("i", count - 1) as i:
                slots[count - 1 - i] = heap.pop(count - i)


def _overlaps(box: list[Scalar], other: list[Scalar], most: Scalar) -> Scalar:
    """Each is two corners and an area. A NaN reaches the area, and so overlaps nothing."""
    lows = [(box[k] < other[k]).select(other[k], box[k]) for k in (0, 1)]
    highs = [(box[k] < other[k]).select(box[k], other[k]) for k in (2, 3)]
    height, width = (high - low for low, high in zip(lows, highs, strict=True))
    shared = height * width
    return (height > 0) & (width > 0) & (shared / (box[4] + other[4] - shared) > most)


def _overlaps_any(box: list[Scalar], others: Buffer, count: Index, most: Scalar) -> Scalar:
    code = others.code
    hits = code.allocate("hits", [LANES], BOOL)
    with code.vectors("j", LANES) as j:
        hits[j] = False
    with code.vectors("j", count) as j:
        hits[j % LANES] |= _overlaps(box, [others[k, j] for k in range(len(box))], most)
    found = code.cell("found", code.constant(False, BOOL))
    with code.loop("j", LANES) as j:
        found[()] |= hits[j]
    return found[()]


@defines_in_place(SuppressOp)
def _suppress(
    code: Statements,
    op: SuppressOp,
    boxes: Buffer,
    scores: Buffer,
    eligible: Buffer,
    overlap: Buffer,
    result: Buffer,
) -> None:
    """Only eligible boxes enter the heap, and they leave it only until enough are kept."""
    (batches, classes, size), most = op.input_types[1].shape, op.type.shape[2]
    lists = batches * classes
    scores, eligible = scores.viewed(lists, size, 1), eligible.viewed(lists, size)
    result, threshold = result.viewed(lists, most), overlap[()]
    code.check((threshold >= 0) & (threshold <= 1), op.failure)
    if lists == 0:
        return
    with code.tasks("list", lists, size) as task:
        candidates = code.allocate("candidates", [size], INT64)
        kept_boxes = code.allocate("kept_boxes", [5, most], boxes.dtype)
        found, kept = (code.cell(name, code.integer(0)) for name in ("found", "kept"))
        with code.loop("i", size) as i, code.provided(eligible[task, i]):
            candidates[found[()]] = code.integer(i)
            found[()] += 1
        count = found[()].as_index()
        heap = _Heap(candidates, count, lambda a, b: _precedes(scores.part(task), 1, True, a, b))
        with code.loop("i", count) as i, code.provided(kept[()] < code.integer(most)):
            best, slot = heap.pop(count - i), kept[()].as_index()
            box = [boxes[task // classes, best, k] for k in range(4)]
            box.append((box[2] - box[0]) * (box[3] - box[1]))
            with code.provided(~_overlaps_any(box, kept_boxes, slot, threshold)):
                for k, number in enumerate(box):
                    kept_boxes[k, slot] = number
                result[task, slot] = best
                kept[()] += 1
        with code.loop("i", most, kept[()].as_index()) as i:
            result[task, i] = -1
