"""The node tests of the onnx package, generated once and then read from a zip file in build/."""

import functools
import json
import os
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

ROOT = Path(__file__).parent.parent
STORE = ROOT / "build" / f"onnx-{onnx.__version__}-node-tests.zip"
_ENCODINGS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.from_array, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.from_list, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.from_optional, numpy_helper.to_optional),
}


class Case(NamedTuple):
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float


def _encode(value, info):
    kind, encode, _ = _ENCODINGS[info.type.WhichOneof("value")]
    value = np.asarray(value) if isinstance(value, np.generic) else value
    return (value if isinstance(value, kind) else encode(value)).SerializeToString()


def _decode(content, info):
    kind, _, decode = _ENCODINGS[info.type.WhichOneof("value")]
    return decode(kind.FromString(content))


def _generate():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    STORE.parent.mkdir(exist_ok=True)
    draft, index = STORE.with_suffix(f".{os.getpid()}.tmp"), {}
    with zipfile.ZipFile(draft, "w") as store:
        for case in cases:
            name, graph = case.name.removeprefix("test_"), case.model.graph
            # An expanded case holds the function body of the operator of the case before it.
            original, expanded, _ = name.rpartition("_expanded")
            operator = graph.node[0].op_type
            if expanded and original in index:
                operator = index[original]["operator"]
            index[name] = {"operator": operator, "rtol": case.rtol, "atol": case.atol}
            ((inputs, outputs),) = case.data_sets
            store.writestr(f"{name}/model", case.model.SerializeToString())
            for role, values in (("input", inputs), ("output", outputs)):
                for k, info in enumerate(getattr(graph, role)):
                    store.writestr(f"{name}/{role}{k}", _encode(values[k], info))
        store.writestr("index.json", json.dumps(index, sort_keys=True))
    draft.replace(STORE)


@functools.cache
def _store():
    if not STORE.exists():  # apart, since onnx can collect its cases only once in a process
        subprocess.run([sys.executable, "-m", __spec__.name], cwd=ROOT, check=True)
    store = zipfile.ZipFile(STORE)
    return store, json.loads(store.read("index.json"))


def operators():
    """The operator that each case tests, by the case's name without `test_`."""
    return {name: entry["operator"] for name, entry in _store()[1].items()}


def load(name):
    store, index = _store()
    model = onnx.ModelProto.FromString(store.read(f"{name}/model"))
    inputs, outputs = (
        [_decode(store.read(f"{name}/{role}{k}"), info) for k, info in enumerate(infos)]
        for role, infos in (("input", model.graph.input), ("output", model.graph.output))
    )
    return Case(model, inputs, outputs, index[name]["rtol"], index[name]["atol"])


if __name__ == "__main__":
    _generate()
