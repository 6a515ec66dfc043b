"""A model's best time against the trials made, as SVG. It is too plain to need a library."""

import math
from collections.abc import Sequence

_WIDTH, _HEIGHT = 640, 360
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 620, 44, 310
_TRIALS_COLOUR, _CONFIRMED_COLOUR = "#1f6fb2", "#c4531a"


def _ticks(least: float, most: float, smallest_step: float = 0) -> list[float]:
    """Round numbers that span the range."""
    rough = max((most - least) / 5, smallest_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(least / step)
    return [k * step for k in range(first, max(math.ceil(most / step), first + 1) + 1)]


def _text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{words}</text>'


def draw(curve: Sequence[float], confirmed: float, unit: str) -> str:
    """`curve[k]` is the time after `k` trials."""
    least, most = min(*curve, confirmed), max(*curve, confirmed)
    across, up = _ticks(0, len(curve) - 1, 1), _ticks(least, most, most / 500 or 1)

    def x(trial: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * trial / across[-1]

    def y(time: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (time - up[0]) / (up[-1] - up[0])

    def rule(time: float, style: str) -> str:
        return f'<path d="M{_LEFT} {y(time):.1f}H{_RIGHT}" {style}/>'

    drops = ((k, time) for k, time in enumerate(curve) if k and time != curve[k - 1])
    steps = "".join(f"H{x(k):.1f}V{y(time):.1f}" for k, time in drops)
    path = f"M{_LEFT} {y(curve[0]):.1f}{steps}H{x(len(curve) - 1):.1f}"
    middle = (_TOP + _BOTTOM) / 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        *(rule(time, 'stroke="#ddd"') for time in up),
        *(_text(_LEFT - 8, y(time) + 4, f"{time:.6g}", "end") for time in up),
        *(_text(x(trial), _BOTTOM + 18, f"{trial:.0f}") for trial in across),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 12, "trials"),
        _text(14, middle, f"model time ({unit})", more=f'transform="rotate(-90 14 {middle})"'),
        f'<path d="{path}" fill="none" stroke="{_TRIALS_COLOUR}" stroke-width="2"/>',
        rule(confirmed, f'stroke="{_CONFIRMED_COLOUR}" stroke-width="2" stroke-dasharray="6 4"'),
        _text(_LEFT, 24, "by each kernel's best trial", "start", f'fill="{_TRIALS_COLOUR}"'),
        _text(_RIGHT, 24, "confirmed in the model", "end", f'fill="{_CONFIRMED_COLOUR}"'),
        "</svg>",
    ]
    return "\n".join(parts) + "\n"
