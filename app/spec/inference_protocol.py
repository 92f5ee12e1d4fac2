"""The messages of the Open Inference Protocol (KServe V2, REST)."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, SkipValidation

from app.spec.base import FailFast
from app.spec.training import Share

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]


class TensorMetadata(BaseModel):
    name: str = Field(examples=["tenure"])
    datatype: Datatype = Field(examples=["FP64"])
    shape: list[int] = Field(description="-1 stands for the number of rows.", examples=[[-1]])


class TensorParameters(BaseModel):
    """Here and below, clients add parameters of their own, which are ignored."""

    binary_data_size: int | None = Field(None, ge=0, description="In place of `data`: its bytes after the JSON.")
    content_type: str | None = Field(None, description="With `pd_json`, each value is JSON text.")


class Tensor(FailFast):
    name: str
    datatype: Datatype
    shape: list[Annotated[int, Field(ge=0, lt=2**64)]] = Field(min_length=1, max_length=2)
    parameters: TensorParameters | None = None
    data: list[SkipValidation[Any]] = Field([], description="In row-major order, flat or nested.")


class OutputParameters(BaseModel):
    binary_data: bool | None = Field(None, description="Whether to send its values as bytes after the JSON.")


class RequestedOutput(BaseModel):
    name: str
    parameters: OutputParameters | None = None


class InferParameters(BaseModel):
    threshold: Share | None = None
    binary_data_output: bool = Field(False, description="The default of each output's `binary_data`.")
    content_type: str | None = Field(None, description="With `pd`, each class's probability is an output of its own.")


class InferRequest(FailFast):
    id: str | None = None
    parameters: InferParameters | None = None
    inputs: list[Tensor] = Field(min_length=1)
    outputs: list[RequestedOutput] | None = Field(None, description="All by default.")


class InferResponse(BaseModel):
    model_name: str
    model_version: str | None = None
    id: str | None = None
    parameters: dict[str, str] = Field(description="`model` is the model's id. `warnings`, if any, is JSON text.")
    outputs: list[Tensor]


class ModelMetadata(BaseModel):
    name: str = Field(examples=["churn"])
    versions: list[str] = Field(examples=[["1", "2"]])
    platform: str = Field(examples=["betahat_linear"])
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(BaseModel):
    name: str = Field(examples=["churn"])
    ready: bool = Field(examples=[True])


class ServerMetadata(BaseModel):
    name: str = Field(examples=["betahat"])
    version: str = Field(examples=["0.1.0"])
    extensions: list[str] = Field(examples=[[]])


class ServerLive(BaseModel):
    live: bool = Field(examples=[True])


class ServerReady(BaseModel):
    ready: bool = Field(examples=[True])
