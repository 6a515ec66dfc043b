"""Reading ONNX files and their tensors, and saying what is wrong with those that are not."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from stepwell.dialects.types import ELEMENT_TYPES, Array, DType
from stepwell.support.errors import ModelError
from stepwell.support.files import PathLike, read_bytes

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
    except DecodeError:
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
            "use float32, float64, bool or an integer type of 8 to 64 bits"
        )
    return dtype


def subgraph_prefix(outer: str, node: onnx.NodeProto, attribute: str) -> str:
    """What the keys of a subgraph's weights begin with, since two subgraphs may share names."""
    return f"{outer}{next(filter(None, node.output), '')}:{attribute}:"


class OnnxWeights(Mapping[str, Array]):
    """A model's initializers and tensor constants by name, each read when asked for."""

    def __init__(self, model: onnx.ModelProto, folder: Path | None) -> None:
        self._folder = folder
        self.tensors: dict[str, onnx.TensorProto] = {}
        self._add(model.graph, "")

    def _add(self, graph: onnx.GraphProto, prefix: str) -> None:
        self.tensors |= {f"{prefix}{tensor.name}": tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.domain in ("", "ai.onnx") and node.output:
                if [attribute.name for attribute in node.attribute] == ["value"]:
                    self.tensors[f"{prefix}{node.output[0]}"] = node.attribute[0].t
            for attribute in node.attribute:
                if attribute.type == onnx.AttributeProto.GRAPH:
                    self._add(attribute.g, subgraph_prefix(prefix, node, attribute.name))

    def __len__(self) -> int:
        return len(self.tensors)

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __contains__(self, name: object) -> bool:
        return name in self.tensors

    def __getitem__(self, name: str) -> Array:
        tensor = self.tensors[name]
        try:
            if (place := self.locate(name)) is None:
                return numpy_helper.to_array(tensor)
            dtype, count = dtype_of(tensor.data_type), math.prod(tensor.dims)
            return np.fromfile(place[0], dtype, count, offset=place[1]).reshape(tensor.dims)
        except (ValueError, TypeError, OSError) as error:
            raise ModelError(f"tensor '{name}' is damaged: {error}") from None

    def locate(self, name: str) -> tuple[Path, int] | None:
        """The file and offset of an external tensor, checked to hold it; None for any other."""
        tensor = self.tensors[name]
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return None
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = PurePosixPath(entries.get("location", ""))
        where = f"tensor '{name}' is stored in the external data file '{location}'"
        if self._folder is None:
            raise ModelError(f"{where}, which was not loaded; give the model's path instead")
        if location.is_absolute() or ".." in location.parts:
            raise ModelError(f"{where}, which is outside the model's folder")
        path, offset = self._folder / location, entries.get("offset", "0")
        if not path.is_file():
            raise ModelError(f"{where}, which is missing; put it in '{self._folder}'")
        size = math.prod(tensor.dims) * dtype_of(tensor.data_type).itemsize
        if not offset.isdecimal() or entries.get("length", str(size)) != str(size):
            raise ModelError(f"{where}, but its offset or length there is not valid")
        if (present := path.stat().st_size) < int(offset) + size:
            raise ModelError(
                f"{where}, which is truncated: {present} of {int(offset) + size} bytes"
            )
        return path, int(offset)
