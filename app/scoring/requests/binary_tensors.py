"""The inference protocol's binary extension: tensors' values follow the JSON, as little-endian bytes."""

import math
from typing import Any

import numpy as np

from app.errors import Invalid
from app.scoring.model import Model
from app.scoring.requests.tensors import column_names, misshapen
from app.spec.inference_protocol import InferRequest, Tensor

_LENGTH_BYTES = 4
"""Before each value of a BYTES tensor."""


def fill_inputs(model: Model, request: InferRequest, raw: bytes) -> None:
    """Gives the binary inputs their `data`, from the bytes after the JSON."""
    sizes = [(tensor.parameters.binary_data_size or 0) if tensor.parameters else 0 for tensor in request.inputs]
    if (declared := sum(sizes)) != len(raw):
        detail = f"The inputs' `binary_data_size` add up to {declared:,}, but {len(raw):,} bytes follow the JSON."
        raise Invalid("invalid_tensor", detail)
    # Values take many times the room of their bytes, so none is made until the shapes are known to be right.
    column_names(model, request.inputs)
    start = 0
    for tensor, size in zip(request.inputs, sizes, strict=True):
        if size:
            tensor.data = _values(tensor, raw[start : start + size])
            start += size


def take_outputs(request: InferRequest, outputs: list[dict[str, Any]]) -> list[bytes]:
    """The bytes of the outputs that are wanted so, which lose their `data`."""
    # Triton's client asks for bytes even where it sends JSON, and would then hand its caller labels as bytes.
    if all(tensor.parameters is None or tensor.parameters.binary_data_size is None for tensor in request.inputs):
        return []
    default = bool(request.parameters and request.parameters.binary_data_output)
    chosen = {each.name: each.parameters and each.parameters.binary_data for each in request.outputs or ()}
    parts = []
    for output in outputs:
        wanted = chosen.get(output["name"])
        if default if wanted is None else wanted:
            parts.append(_bytes(output["datatype"], output.pop("data")))
            output["parameters"] = {"binary_data_size": len(parts[-1])}
    return parts


def _values(tensor: Tensor, raw: bytes) -> list[Any]:
    count = math.prod(tensor.shape)
    try:
        return _texts(tensor, raw, count) if tensor.datatype == "BYTES" else _numbers(tensor, raw, count)
    except ValueError:
        detail = f"The bytes of the input {tensor.name!r:.100} are not {tensor.datatype} values. Text must be UTF-8."
        raise Invalid("invalid_tensor", detail) from None


def _numbers(tensor: Tensor, raw: bytes, count: int) -> list[Any]:
    numbers = np.frombuffer(raw, _dtype(tensor.datatype))
    if len(numbers) != count:
        raise misshapen(tensor, f"its `binary_data_size` is that of {len(numbers):,} value(s)")
    # An array has no other way to say that a value is missing.
    return [None if math.isnan(number) else number for number in numbers.tolist()]


def _texts(tensor: Tensor, raw: bytes, count: int) -> list[str]:
    texts: list[str] = []
    end = 0
    while end < len(raw):
        if len(texts) == count:
            raise misshapen(tensor, f"its bytes hold more than {count:,} value(s)")
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(raw[end:start], "little")
        if end > len(raw):
            raise ValueError
        texts.append(raw[start:end].decode())
    return texts


def _bytes(datatype: str, values: list[Any]) -> bytes:
    if datatype != "BYTES":
        return np.array(values, _dtype(datatype)).tobytes()
    return b"".join(len(text).to_bytes(_LENGTH_BYTES, "little") + text for text in map(str.encode, values))


def _dtype(datatype: str) -> np.dtype[Any]:
    return np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")
