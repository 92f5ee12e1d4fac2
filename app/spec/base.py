"""What all request models share."""

from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from app.errors import suggest

Label = bool | int | float | str


class Strict(BaseModel):
    """Refuses NaN, and unknown fields with the nearest valid name."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = _names(cls)
            for name in data:
                if name not in known:
                    message = f"Unknown field {name!r}.{suggest(str(name), known)}"
                    raise PydanticCustomError(
                        "unknown_field", "{message}", {"message": message, "field": repr(name)[1:-1]}
                    )
        return data


@cache
def _names(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in model.model_fields.items())
