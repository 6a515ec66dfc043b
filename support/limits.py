"""The most that Stepwell accepts. docs/limits.md states each, and a test holds it to these."""

_GIB = 1 << 30

MAX_GRAPH_NESTING = 30
"""Of ONNX subgraphs and calls of local functions together. Protobuf parses little more."""
MAX_NODES = 100_000
"""In an ONNX model, once each call of a local function is expanded."""
MAX_REGION_NESTING = 64
"""Within a function. Passes recurse into regions, and this keeps them within Python's stack."""

MAX_RANK = 32
MAX_TENSOR_BYTES = 16 * _GIB
MAX_COMPUTED_BYTES = 4 * _GIB
"""Of all tensors that are computed from constants alone, beyond the size of the weights."""
MAX_TABLE_ELEMENTS = 1 << 24
"""Of a list of positions that an importer writes into the IR."""
MAX_ARENA_BYTES = 32 * _GIB
"""Of each of the workspace, the parameters and a thread's scratch memory."""

MAX_CALL_DEPTH = 5_000
"""Of recursion, while running."""
MAX_SYMBOL = 2**31 - 1
"""The largest value of a size that is known only while running."""


def format_bytes(size: int) -> str:
    if size.bit_length() > 80:
        return f"over 2**{size.bit_length() - 1} bytes"
    return f"{size / _GIB:,.1f} GiB".replace(".0 ", " ")
