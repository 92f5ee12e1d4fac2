"""The metrics by name, for the OpenAPI document. In the code they are a plain mapping."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, GetPydanticSchema, create_model
from typing_extensions import TypeAliasType

from app.compute.metrics.summary import tunable
from app.spec.base import Label

_NUMBER: Any = (float | None, None)
_OF_A_CLASS = ("precision", "recall", "f1", "support", "auc", "average_precision")

_ClassMetrics = create_model(
    "ClassMetrics",
    __config__=ConfigDict(extra="allow"),
    label=(Label, Field(alias="class")),
    **dict.fromkeys(_OF_A_CLASS, _NUMBER),
)
_Metrics = create_model(
    "MetricValues",
    __doc__="A task has only its own metrics. One that these rows do not define is null.",
    __config__=ConfigDict(extra="allow"),
    n=(int | None, None),
    auc_ci=(tuple[float, float] | None, None),
    per_class=(list[_ClassMetrics] | None, None),
    **dict.fromkeys([*tunable(None), *tunable(2)], _NUMBER),
)

_AS_DOCUMENTED = GetPydanticSchema(
    get_pydantic_json_schema=lambda _, handler: handler(_Metrics.__pydantic_core_schema__)
)

Metrics = TypeAliasType("Metrics", Annotated[dict[str, Any], _AS_DOCUMENTED])
