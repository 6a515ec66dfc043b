"""A manifest as the C constants that `model.c` includes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from stepwell.runtime.tensors import TensorInfo
from stepwell.support.formats import SLOT_WORDS
from stepwell.support.limits import MAX_SYMBOL
from stepwell.support.linker import cross_packages, usual_cross_compiler
from stepwell.support.memory import ALIGNMENT, align

_OPERATIONS = {
    "+": "ADD",
    "*": "MULTIPLY",
    "//": "DIVIDE",
    "%": "MODULO",
    "min": "MINIMUM",
    "max": "MAXIMUM",
}
_COMPILER_TESTS = {
    "x86_64": "defined(__x86_64__)",
    "aarch64": "defined(__aarch64__)",
    "armv7": "defined(__arm__) && defined(__ARM_PCS_VFP)",
    "riscv64": "defined(__riscv) && __riscv_xlen == 64",
}


def _string(text: str) -> str:
    """A question mark is escaped too, since it could start a trigraph."""
    content = text.encode(errors="replace")
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in content) + '"'


def _list(items: Iterable[object], filler: str) -> str:
    """C has no empty arrays, so `filler` stands in one."""
    return "{" + (", ".join(map(str, items)) or filler) + "}"


def _table(declaration: str, rows: Iterable[str]) -> str:
    return f"static const {declaration}[] = {{\n" + "".join(f"    {r},\n" for r in rows) + "};"


def _terms(size: Any, symbols: Sequence[str]) -> Iterator[str]:
    if isinstance(size, list):
        operator, *operands = size
        yield from [f"{{{_OPERATIONS[operator]}, 0}}"] * (len(operands) - 1)
        for operand in operands:
            yield from _terms(operand, symbols)
    else:
        yield (
            f"{{NUMBER, {size}}}" if isinstance(size, int) else f"{{SYMBOL, {symbols.index(size)}}}"
        )


def _signature(entry: Mapping[str, Any], symbols: Sequence[str], dtype_prefix: str) -> str:
    tensor, sizes = TensorInfo.from_json(entry), "NULL"
    if not entry.get("sized"):
        terms = (term for size in entry["shape"] for term in _terms(size, symbols))
        sizes = "(const term[])" + _list(terms, "{NUMBER, 0}")
    shape = _list((size if isinstance(size, int) else -1 for size in tensor.shape), "0")
    text = _string(f"[{', '.join(map(str, tensor.shape))}]")
    return (
        f"{{{{{_string(tensor.name)}, {dtype_prefix}{tensor.dtype.name.upper()}, "
        f"{len(tensor.shape)}, (const int64_t[]){shape}, "
        f"{0 if tensor.symbols else tensor.nbytes}, NULL}},\n     {text},\n     {sizes}}}"
    )


def _symbol_source(symbol: str, inputs: Sequence[Mapping[str, Any]]) -> str:
    k, shape = next((k, i["shape"]) for k, i in enumerate(inputs) if symbol in i["shape"])
    return f"{{{_string(symbol)}, {k}, {shape.index(symbol)}}}"


def _compiler_check(architecture: str) -> str:
    return (
        f"#if !({_COMPILER_TESTS[architecture]})\n"
        f'#error "the model was compiled for {architecture}; use a C compiler for that, as in '
        f"`make CC={usual_cross_compiler(architecture)}` "
        f'({cross_packages(architecture)})"\n#endif'
    )


def tables(manifest: Mapping[str, Any], name: str, code_prefix: str, weights_header: bytes) -> str:
    target, memory, symbols = manifest["target"], manifest["memory"], manifest.get("symbols", [])
    inputs, outputs, architecture = manifest["inputs"], manifest["outputs"], target["architecture"]
    constants = {
        "CODE(symbol)": f"{code_prefix}##symbol",
        "CPU_NAME": _string(target["cpu"]),
        "USES_VTA": int("vta" in target),
        "INPUT_COUNT": len(inputs),
        "OUTPUT_COUNT": len(outputs),
        "SYMBOL_COUNT": len(symbols),
        "MOST_AXES": max([1, *(len(tensor["shape"]) for tensor in inputs + outputs)]),
        "LARGEST_SYMBOL": MAX_SYMBOL,
        "ALIGNMENT": ALIGNMENT,
        "WORKSPACE_BYTES": memory["workspace"],
        "SCRATCH_BYTES": align(memory["scratch"]),
        "SLOT_WORDS": SLOT_WORDS,
        "WORKSPACE_SLOT_WORDS": memory.get("slots", 0),
    }
    signatures = [_signature(entry, symbols, f"{name.upper()}_") for entry in inputs + outputs]
    sources = [_symbol_source(symbol, inputs) for symbol in symbols]
    header_rows = (weights_header[k : k + 16] for k in range(0, len(weights_header), 16))
    parts = [
        "/* This model */",
        _compiler_check(architecture),
        "\n".join(f"#define {key} {value}" for key, value in constants.items()),
        _table("signature signatures", signatures),
        _table(
            "struct {\n  const char *name;\n  int input, axis;\n} symbol_sources",
            sources or ['{"", 0, 0}'],
        ),
        _table("char *const failures", ['""', *map(_string, manifest["failures"])]),
        _table("char *const needed_features", [*map(_string, target["features"]), "NULL"]),
        _table("unsigned char expected_header", (", ".join(map(str, r)) for r in header_rows)),
    ]
    return "\n\n".join(parts) + "\n"
