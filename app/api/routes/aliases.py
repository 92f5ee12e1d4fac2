"""Aliases: promote a version, or roll back, without touching callers."""

from datetime import datetime
from typing import Annotated

from fastapi import Path
from pydantic import BaseModel, Field

from app.api.long_work import Page, PageQuery
from app.api.responses import Json
from app.api.routing import AppContext, new_router
from app.services.models import aliases
from app.spec.base import Strict
from app.spec.training import NAME_PATTERN, Name

router = new_router("Aliases")

ModelName = Annotated[Name, Path(description="The name that the model's versions share.")]
AliasName = Annotated[str, Path(pattern=NAME_PATTERN, max_length=100, description="A bare name means `prod`.")]


class AliasTarget(Strict):
    model: str = Field(description="A ready model of this name: its id, `name:3` or `name@alias`.")


class Alias(BaseModel):
    id: str = Field(examples=["als_064f1c2a9b3e70a41c09d2e7"])
    name: str = Field(examples=["churn"])
    alias: str = Field(examples=["prod"])
    model: str = Field(examples=["mdl_064f1c29d07c15be8a3f6d01"])
    version: int = Field(examples=[1])
    created_at: datetime


@router.put("/aliases/{name}/{alias}", summary="Point an alias at a model", response_model=Alias)
def put_alias(context: AppContext, name: ModelName, alias: AliasName, target: AliasTarget) -> Json:
    """Creates the alias or moves it. This process follows at once, and every other within a second."""
    return Json(aliases.point(context, name, alias, target.model))


@router.get("/aliases", summary="List aliases", response_model=Page[Alias])
def list_aliases(context: AppContext, paging: PageQuery, name: str | None = None) -> Json:
    return Json(aliases.list_aliases(context, paging, name))


@router.get("/aliases/{name}/{alias}", summary="Get an alias", response_model=Alias)
def get_alias(context: AppContext, name: ModelName, alias: AliasName) -> Json:
    return Json(aliases.show(context, name, alias))


@router.delete("/aliases/{name}/{alias}", summary="Delete an alias", status_code=204)
def delete_alias(context: AppContext, name: ModelName, alias: AliasName) -> None:
    """The model stays."""
    aliases.delete(context, name, alias)
