"""What all request models share."""

from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, model_validator
from pydantic_core import CoreSchema, PydanticCustomError

from app.errors import suggest

Label = bool | int | float | str


def _fail_fast(schema: Any) -> None:
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "tuple", "dict"):
            schema["fail_fast"] = True
        schema = [inner for key, inner in schema.items() if key not in ("default", "metadata")]
    if isinstance(schema, list | tuple):
        for inner in schema:
            _fail_fast(inner)


class FailFastFields:
    """Reports only the first bad item of a list or mapping. An error takes a thousand times an item's memory."""

    __slots__ = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: GetCoreSchemaHandler, /) -> CoreSchema:
        schema = handler(source)
        _fail_fast(handler.resolve_ref_schema(schema))
        return schema


class FailFast(FailFastFields, BaseModel):
    """As a model. A dataclass that holds lists subclasses `FailFastFields` itself."""


class Strict(FailFast):
    """Refuses NaN, and unknown fields with the nearest valid name."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = _names(cls)
            for name in data:
                if name not in known:
                    message = f"Unknown field {name!r:.100}.{suggest(str(name), known)}"
                    raise PydanticCustomError(
                        "unknown_field", "{message}", {"message": message, "field": repr(name)[1:-1]}
                    )
        return data


@cache
def _names(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in model.model_fields.items())
