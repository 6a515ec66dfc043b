"""Finding the files that hold a model's external tensors, and refusing any outside its folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import onnx

from stepwell.support.errors import ModelError


def is_external(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)


def tensors_in(parts: Iterable[Any]) -> Iterator[tuple[str, onnx.TensorProto]]:
    """Each tensor in these parts of a model, however deep, and a name for it in messages."""
    pending = [("", part) for part in parts]
    while pending:
        name, part = pending.pop()
        inner: list[Any] = []
        match part:
            case onnx.TensorProto():
                yield part.name or name, part
            case onnx.SparseTensorProto():
                inner = [part.values, part.indices]
            case onnx.GraphProto():
                inner = [*part.initializer, *part.sparse_initializer, *part.node]
            case onnx.FunctionProto():
                name, inner = part.name, [*part.attribute_proto, *part.node]
            case onnx.NodeProto():
                name, inner = next(iter(part.output), part.op_type), [*part.attribute]
            case onnx.AttributeProto():
                inner = [getattr(part, f) for f in ("t", "g", "sparse_tensor") if part.HasField(f)]
                inner += [*part.tensors, *part.graphs, *part.sparse_tensors]
        pending += [(name, item) for item in inner]


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {"location": ""} | {entry.key: str(entry.value) for entry in tensor.external_data}


def _refusal(name: str, tensor: onnx.TensorProto, reason: str) -> ModelError:
    location = _entries(tensor)["location"].replace("\0", "\\0")
    return ModelError(f"tensor '{name}' is stored in the external data file '{location}', {reason}")


class ExternalData:
    """The files that the model at `model_path` may read. One that has no path may read none."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path and model_path.absolute()

    def check(self, name: str, tensor: onnx.TensorProto) -> Path | None:
        """The tensor's file, with links followed. It need not exist."""
        location = _entries(tensor)["location"]
        if "\\" in location or "\0" in location:
            raise _refusal(name, tensor, "which is not a path within the model's folder; use '/'")
        if (relative := PurePosixPath(location)).is_absolute() or ".." in relative.parts:
            raise _refusal(name, tensor, "which is outside the model's folder")
        if self._model_path is None:
            return None
        folder = self._model_path.parent
        file, home, model = (
            Path(os.path.realpath(path)) for path in (folder / relative, folder, self._model_path)
        )
        # In Hugging Face's cache, a model and its data are both links into one folder of blobs.
        if not file.is_relative_to(home) and file.parent != model.parent:
            raise _refusal(
                name, tensor, "which a symbolic link puts outside the model's folder; copy it there"
            )
        return file

    def locate(self, name: str, tensor: onnx.TensorProto, size: int) -> tuple[Path, int]:
        """The file and offset at which there are the tensor's `size` bytes."""
        if (file := self.check(name, tensor)) is None or self._model_path is None:
            raise _refusal(name, tensor, "which was not loaded; give the model's path instead")
        if not os.path.isfile(file):
            raise _refusal(name, tensor, f"which is missing; put it in '{self._model_path.parent}'")
        entries = _entries(tensor)
        offset = entries.get("offset", "0")
        if size < 0 or not offset.isdecimal() or entries.get("length", str(size)) != str(size):
            raise _refusal(name, tensor, "but its offset or length there is not valid")
        if (present := file.stat().st_size) < (needed := int(offset) + size):
            raise _refusal(name, tensor, f"which is truncated: {present} of {needed} bytes")
        return file, int(offset)
