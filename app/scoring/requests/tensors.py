"""A model's inputs and outputs as the tensors of the Open Inference Protocol."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from app.errors import Invalid, suggest
from app.features.encoding import spell
from app.scoring.model import Model
from app.scoring.requests.prediction import Answer
from app.spec.columns import match_column
from app.spec.inference_protocol import Datatype, Tensor, TensorMetadata

_INPUT_TYPES: dict[str, Datatype] = {"numeric": "FP64", "boolean": "BOOL"}
_LABEL_TYPES: dict[type, Datatype] = {bool: "BOOL", int: "INT64", str: "BYTES"}
_FIELDS = {
    "predict": "predictions",
    "predict_proba": "probabilities",
    "back_transformed": "back_transformed",
    "points": "points",
}


def input_tensors(model: Model) -> list[TensorMetadata]:
    return [
        TensorMetadata(name=column.name, datatype=_INPUT_TYPES.get(column.type, "BYTES"), shape=[-1])
        for column in model.inputs
    ]


def output_tensors(model: Model) -> list[TensorMetadata]:
    if model.classes is None:
        names = ["predict"] if model.smearing is None else ["predict", "back_transformed"]
        return [TensorMetadata(name=name, datatype="FP64", shape=[-1]) for name in names]
    kinds = set(map(type, model.classes))
    datatype = _LABEL_TYPES.get(kinds.pop(), "FP64") if len(kinds) == 1 else "FP64"
    return [
        TensorMetadata(name="predict", datatype=datatype, shape=[-1]),
        TensorMetadata(name="predict_proba", datatype="FP64", shape=[-1, len(model.classes)]),
        *([TensorMetadata(name="points", datatype="INT64", shape=[-1])] if model.points else []),
    ]


def as_table(model: Model, tensors: Sequence[Tensor]) -> tuple[list[str], list[Sequence[Any]]]:
    """Column names and rows, from a tensor for each column or from one that holds them all."""
    names = column_names(model, tensors)
    if len(tensors) > 1:
        return names, list(zip(*map(_flat, tensors), strict=True))
    values = _flat(tensors[0])
    return names, [values[start : start + len(names)] for start in range(0, len(values), len(names))]


def column_names(model: Model, tensors: Sequence[Tensor]) -> list[str]:
    """Refuses shapes that make no table for this model, without looking at the data."""
    inputs = [column.name for column in model.inputs]
    first = tensors[0]
    if len(tensors) == 1 and inputs and (len(inputs) == 1 or match_column(first.name, inputs) is None):
        if (first.shape[1:] or [1]) != [len(inputs)]:
            expected = f"one tensor for all inputs has [rows, {len(inputs)}], in the order of the model's metadata"
            raise misshapen(first, expected)
        return inputs
    n_rows = first.shape[0]
    for tensor in tensors:
        if tensor.shape not in ([n_rows], [n_rows, 1]):
            raise misshapen(tensor, f"a column of {n_rows} rows has [{n_rows}] or [{n_rows}, 1]")
    return [tensor.name for tensor in tensors]


def _flat(tensor: Tensor) -> list[Any]:
    values = tensor.data
    if len(tensor.shape) == 2 and values and isinstance(values[0], list):
        if not all(isinstance(row, list) and len(row) == tensor.shape[1] for row in values):
            raise misshapen(tensor, f"not every row of its data has {tensor.shape[1]} value(s)")
        values = list(itertools.chain.from_iterable(values))
    if len(values) != math.prod(tensor.shape):
        raise misshapen(tensor, f"its data has {len(values):,} value(s)")
    if tensor.parameters and tensor.parameters.content_type == "pd_json":
        # MLServer's pandas codec sends a column so if it mixes text with other values.
        try:
            return list(map(orjson.loads, values))
        except orjson.JSONDecodeError:
            raise Invalid("invalid_tensor", f"The input {tensor.name!r:.100} is not JSON, as `pd_json` says.") from None
    return values


def misshapen(tensor: Tensor, conflict: str) -> Invalid:
    return Invalid("invalid_tensor", f"The input {tensor.name!r:.100} has shape {tensor.shape}, but {conflict}.")


def as_tensors(model: Model, answers: Iterable[Answer], wanted: Sequence[str]) -> list[dict[str, Any]]:
    """The `wanted` outputs, or all if none is named."""
    fields: dict[str, list[Any]] = defaultdict(list)
    for answer in answers:
        for notice, places in answer.notices:
            if notice.code == "not_predicted":
                row = len(fields["predictions"]) + places[0]
                raise Invalid("missing_value", f"Row {row}: {notice.message} A tensor cannot leave a row out.")
        for name, values in answer.fields.items():
            fields[name] += values
    outputs = {output.name: output for output in output_tensors(model)}
    tensors = []
    for name in dict.fromkeys(wanted or outputs):
        if name not in outputs:
            raise Invalid("invalid_tensor", f"The model has no output {name!r:.100}.{suggest(name, outputs)}")
        rows = fields[_FIELDS[name]]
        output = outputs[name]
        row_shape = output.shape[1:]
        data = list(itertools.chain.from_iterable(rows)) if row_shape else rows
        tensors.append({"name": name, "datatype": output.datatype, "shape": [len(rows), *row_shape], "data": data})
    return tensors


def as_columns(model: Model, tensors: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For a caller that makes each output a column of a data frame."""
    if model.classes is None:
        return tensors
    labels, shares, *points = tensors
    by_class = [
        shares
        | {
            "name": f"predict_proba_{spell(label)}",
            "shape": labels["shape"],
            "data": shares["data"][index :: len(model.classes)],
        }
        for index, label in enumerate(model.classes)
    ]
    return [labels, *by_class, *points]
