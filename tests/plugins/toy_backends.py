"""Back ends of element-wise ops, for lit and pytest. Put this folder on the path for them."""

from stepwell import codegen
from stepwell.codegen import op, weight, wildcard

FORMULAS = {
    "relay.add": "{} + {}",
    "relay.multiply": "{} * {}",
    "relay.relu": "fmaxf({}, 0)",
    "relay.negative": "-{}",
    "relay.abs": "fabsf({})",
    "relay.sqrt": "sqrtf({})",
}


def is_plain(match):
    return all((x.shape, x.dtype) == (match.output.shape, "float32") for x in match.inputs)


def generate(region):
    """A match fails if its result is NaN."""
    lines, workspace = ["#include <math.h>", "#include <stdint.h>", region.signature + " {"], 0
    lines.append(f"/* weights: {[x.name for x in region.inputs if x.is_weight]} */")
    for tensor in region.temporaries:
        lines.append(f"float *{tensor.name} = (float *)((char *)workspace + {workspace});")
        workspace += tensor.nbytes
    for match in region.matches:
        values = {x: f"{x.name}[i]" for x in match.inputs}
        for inner in match.ops:
            values[inner.output] = (
                f"({FORMULAS[inner.name].format(*map(values.get, inner.inputs))})"
            )
        lines.append(f"for (int i = 0; i < {match.output.size}; i++)")
        store = f"{match.output.name}[i] = {values[match.output]}"
        lines.append(f"  if (isnan({store})) return {match.status};")
    return codegen.Code("\n".join([*lines, "return 0; }"]), workspace=workspace)


def _plain(**patterns):
    return {name: pattern.where(is_plain) for name, pattern in patterns.items()}


_x = wildcard("x")
SUMS = codegen.Backend(
    "sums",
    _plain(
        square=op("relay.multiply", _x, _x),
        scale=op("relay.multiply", wildcard("x"), weight("factor")),
        add=op("relay.add", wildcard("a"), wildcard("b")).optional(lambda y: op("relay.relu", y)),
        root=op("relay.sqrt", wildcard()),
    ),
    generate,
)
SIGNS = codegen.Backend(
    "signs", _plain(sign=op("relay.negative", wildcard()) | op("relay.abs", wildcard())), generate
)
