"""Provides the `ModelProto` to import: read from a file with its external data, or built around one node.

A model file is ONNX's protobuf format. A tensor in it may keep its elements in an external file, and then its
`external_data` has these entries:

- `location`: a relative path, which must not lead out of the model's directory, even through a symbolic link.
  If the model is a link too, as in Hugging Face's cache, it may lead to the directory that the model really
  is in.
- `offset` and `length`: optional decimal byte counts. By default the whole file is read.

A model or an external file that is missing, truncated or not ONNX raises `GraphError`, which names the file.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from kernels.frontend.importing.errors import error_context
from kernels.frontend.onnx.schemas import NEWEST_OPSET
from kernels.ir.constants import Array
from kernels.ir.errors import GraphError, UnsupportedError

Source = str | os.PathLike[str] | bytes | ModelProto

_DAMAGED = "it is cut short, or is not an ONNX model. Export or download it again"


@dataclass(frozen=True)
class Model:
    """A model that has been read, with all its external data loaded into `proto`.

    `label` is what error messages call the model: its path, if it has one.
    """

    proto: ModelProto
    label: str


def read_model(source: Source, consulted: list[Path] | None = None) -> Model:
    """Read a model and its external data.

    The path of each external file is appended to `consulted` before it is opened, so that the caller learns
    of the dependency even if the file is missing.
    """
    if isinstance(source, str | os.PathLike):
        label, path = os.fspath(source), Path(source)
    elif isinstance(source, bytes | ModelProto):
        label, path = "the model", None
    else:
        raise GraphError(
            f"expected an ONNX file's path, its bytes or a ModelProto, not a {type(source).__name__}"
        )
    with error_context(label):
        proto = source if isinstance(source, ModelProto) else _parse_model(source)
        tensors = list(_external_tensors(proto))
        # A file that is cut between two fields still parses, so check for the fields that must be there.
        if not (proto.graph.output and proto.opset_import):
            raise GraphError(f"it has no {'opset' if proto.graph.output else 'outputs'}, so {_DAMAGED}")
        for tensor in tensors:
            _load_external_data(tensor, path, [] if consulted is None else consulted)
    return Model(proto, label)


def _parse_model(source: str | os.PathLike[str] | bytes) -> ModelProto:
    try:
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
    except (OSError, ValueError) as error:
        raise GraphError(f"cannot read it: {getattr(error, 'strerror', error)}") from None
    if not content:
        raise GraphError("it is empty. Export or download it again")
    if content.startswith(b"version https://git-lfs"):
        raise GraphError("it is a Git LFS pointer, not an ONNX model. Fetch the model with: git lfs pull")
    try:
        return ModelProto.FromString(content)
    except (DecodeError, UnicodeDecodeError):
        raise GraphError(_DAMAGED) from None


def _external_tensors(message: Message) -> Iterator[TensorProto]:
    """Yield every tensor in `message`, at any depth, whose elements are in an external file.

    This walk also escapes any string that is not UTF-8, which protobuf returns as bytes.
    """
    if isinstance(message, TensorProto) and message.data_location != TensorProto.EXTERNAL:
        # Listing its fields would copy its elements.
        if not isinstance(message.name, str):
            message.name = _text(message.name)
        return
    for field, content in message.ListFields():
        items: Any = [content] if isinstance(content, Message | str | bytes) else content
        if field.type == field.TYPE_MESSAGE:
            yield from (tensor for item in items for tensor in _external_tensors(item))
        elif field.type == field.TYPE_STRING and isinstance(content, bytes):
            setattr(message, field.name, _text(content))
        elif field.type == field.TYPE_STRING and any(isinstance(item, bytes) for item in items):
            content[:] = list(map(_text, items))
    if isinstance(message, TensorProto):
        yield message


def _text(string: str | bytes) -> str:
    return string if isinstance(string, str) else string.decode(errors="backslashreplace")


def _load_external_data(tensor: TensorProto, model: Path | None, consulted: list[Path]) -> None:
    """Load a tensor's external data into the tensor itself."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    with error_context(f"the external data {location!r} of '{tensor.name}'"):
        if model is None:
            raise GraphError("there is no directory to look for it in. Give the model's path instead")
        if not location or "\0" in location:
            raise GraphError("that is not a file's name. Export the model again")
        path = Path(os.path.realpath(model.parent / location))
        homes = os.path.realpath(model.parent), os.path.dirname(os.path.realpath(model))
        if os.path.isabs(location) or not any(map(path.is_relative_to, homes)):
            raise GraphError(
                "it lies outside the model's directory. Keep the file itself there, not a link to it,"
                " and have the model name it by a relative path"
            )
        consulted.append(model.parent / location)
        tensor.raw_data = _read_range(
            path, _byte_count(entries, "offset") or 0, _byte_count(entries, "length")
        )
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]


def _byte_count(entries: dict[str, str], key: str) -> int | None:
    """Return the `offset` or the `length` of external data, or None if it is not given."""
    text = entries.get(key)
    if text is not None and not (text.isascii() and text.isdigit() and len(text) < 20):
        raise GraphError(f"its {key} is {text!r}, not a number of bytes. Export the model again")
    return None if text is None else int(text)


def _read_range(path: Path, offset: int, length: int | None) -> bytes:
    """Read `length` bytes from `offset`, or up to the end of the file if `length` is None."""
    try:
        if not path.is_file():
            raise GraphError("there is no such file. Put it beside the model")
        size, end = path.stat().st_size, offset + (length or 0)
        if size < end:
            raise GraphError(f"it has {size} bytes, but {end} are needed. Export or download it again")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise GraphError(f"cannot read it: {error.strerror}") from None


def single_node_model(
    node: NodeProto, inputs: Sequence[Any] | Mapping[str, Any], opset: int | None
) -> tuple[ModelProto, dict[str, Array]]:
    """Return a model that runs just `node`, and its input arrays by name.

    The model declares the exact dtypes and shapes of these arrays. `onnx_backend.run_node` uses it.
    """
    names = [name for name in node.input if name]
    if not isinstance(inputs, Mapping):
        if len(inputs) != len(names):
            raise GraphError(f"the {node.op_type} node takes the inputs {names}, but {len(inputs)} are given")
        inputs = dict(zip(names, inputs, strict=True))
    arrays = {name: np.asarray(array) for name, array in inputs.items()}
    outputs = [ValueInfoProto(name=name) for name in node.output if name]
    graph = helper.make_graph([node], node.op_type, [_value_info(*item) for item in arrays.items()], outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset or NEWEST_OPSET)]), arrays


def _value_info(name: str, array: Array) -> ValueInfoProto:
    try:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
    except (KeyError, ValueError):
        raise UnsupportedError(f"input '{name}': the dtype {array.dtype} is not supported") from None
