"""Reading ONNX files and their tensors, and saying what is wrong with those that are not."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from stepwell.dialects.types import ELEMENT_TYPES, Array, DType
from stepwell.frontend.onnx.external_data import ExternalData, is_external, tensors_in
from stepwell.support.errors import ModelError
from stepwell.support.files import PathLike, read_bytes
from stepwell.support.limits import MAX_GRAPH_NESTING

_IMPOSTORS = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model; fetch it with `git lfs pull`",
    b"PK\x03\x04": "is a zip file (a PyTorch or Keras checkpoint?), not ONNX; export it to ONNX",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"<": "is a web page or XML, not an ONNX model; was it downloaded from the right address?",
}


def load_model(path: PathLike) -> onnx.ModelProto:
    """The model, with any external data left on disk."""
    return parse_model(read_bytes(path, ModelError), str(path))


def parse_model(content: bytes, name: str) -> onnx.ModelProto:
    if not content:
        raise ModelError(f"'{name}' is empty")
    for magic, complaint in _IMPOSTORS.items():
        if content[:64].lstrip().startswith(magic):
            raise ModelError(f"'{name}' {complaint}")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
        whole = model.HasField("graph") and bool(model.opset_import)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise ModelError(
                f"'{name}' is nested too deeply to parse; subgraphs may nest "
                f"{MAX_GRAPH_NESTING} deep"
            ) from None
        whole = False
    if whole:
        return model
    if content[0] == 0x08:  # field 1, ir_version, with which every ONNX file starts
        raise ModelError(f"'{name}' is truncated or damaged: it starts as ONNX but does not parse")
    raise ModelError(f"'{name}' is not an ONNX model")


def dtype_of(code: int) -> DType:
    """The NumPy type for an ONNX element type that Stepwell supports."""
    if code not in onnx.TensorProto.DataType.values() or code == onnx.TensorProto.UNDEFINED:
        raise ModelError(f"there is no element type with code {code}")
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    if dtype not in ELEMENT_TYPES:
        raise ModelError(
            f"element type {onnx.TensorProto.DataType.Name(code).lower()} is not supported; "
            "use float16, float32, float64, bool or an integer type of 8 to 64 bits"
        )
    return dtype


def subgraph_prefix(outer: str, node: onnx.NodeProto, attribute: str) -> str:
    """What the keys of a subgraph's weights begin with, since two subgraphs may share names."""
    return f"{outer}{next(filter(None, node.output), '')}:{attribute}:"


def _is_tensor_constant(node: onnx.NodeProto) -> bool:
    standard = node.op_type == "Constant" and node.domain in ("", "ai.onnx")
    return standard and len(node.output) == 1 and [a.name for a in node.attribute] == ["value"]


class OnnxWeights(Mapping[str, Array]):
    """A model's initializers and tensor constants by name, each read when asked for.

    `path` is the model's file, if it has one. Every external tensor is checked to lie beside it.
    Those in attributes, subgraphs and functions are also read into `model` at once, since onnx
    would look for them in the current folder.
    """

    def __init__(self, model: onnx.ModelProto, path: Path | None) -> None:
        self._external = ExternalData(path)
        self.tensors: dict[str, onnx.TensorProto] = {}
        pending = [(model.graph, "")]
        while pending:
            pending += self._add(*pending.pop())

        graph = model.graph
        constants = [node for node in graph.node if _is_tensor_constant(node)]
        for name, tensor in tensors_in([*graph.initializer, *constants]):
            if is_external(tensor):
                self._external.check(name, tensor)
        others = [node for node in graph.node if not _is_tensor_constant(node)]
        for name, tensor in tensors_in([*others, *model.functions]):
            if is_external(tensor):
                tensor.raw_data = self._read(name, tensor).tobytes()
                tensor.ClearField("data_location")

    def _add(self, graph: onnx.GraphProto, prefix: str) -> Iterator[tuple[onnx.GraphProto, str]]:
        """Yields its subgraphs."""
        self.tensors |= {f"{prefix}{tensor.name}": tensor for tensor in graph.initializer}
        for node in graph.node:
            if _is_tensor_constant(node):
                self.tensors[f"{prefix}{node.output[0]}"] = node.attribute[0].t
            for attribute in node.attribute:
                if attribute.type == onnx.AttributeProto.GRAPH:
                    yield attribute.g, subgraph_prefix(prefix, node, attribute.name)

    def __len__(self) -> int:
        return len(self.tensors)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __contains__(self, name: object) -> bool:
        return name in self.tensors

    def __getitem__(self, name: str) -> Array:
        return self._read(name, self.tensors[name])

    def locate(self, name: str) -> tuple[Path, int] | None:
        """The file and offset of an external tensor, checked to hold it; None for any other."""
        return self._locate(name, self.tensors[name])

    def _locate(self, name: str, tensor: onnx.TensorProto) -> tuple[Path, int] | None:
        if not is_external(tensor):
            return None
        size = math.prod(tensor.dims) * dtype_of(tensor.data_type).itemsize
        return self._external.locate(name, tensor, size)

    def _read(self, name: str, tensor: onnx.TensorProto) -> Array:
        try:
            if (place := self._locate(name, tensor)) is None:
                return numpy_helper.to_array(tensor)
            dtype, count = dtype_of(tensor.data_type), math.prod(tensor.dims)
            return np.fromfile(place[0], dtype, count, offset=place[1]).reshape(tensor.dims)
        except (ValueError, TypeError, OSError) as error:
            raise ModelError(f"tensor '{name}' is damaged: {error}") from None
