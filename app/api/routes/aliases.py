"""Aliases: promote a version, or roll back, without touching callers."""

from datetime import datetime
from typing import Annotated

from fastapi import Path, Request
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
    reason: str | None = Field(None, max_length=1000, description="For the alias's history.")


class Alias(BaseModel):
    id: str = Field(examples=["als_064f1c2a9b3e70a41c09d2e7"])
    name: str = Field(examples=["churn"])
    alias: str = Field(examples=["prod"])
    model: str = Field(examples=["mdl_064f1c29d07c15be8a3f6d01"])
    version: int = Field(examples=[1])
    created_at: datetime


class AliasMove(BaseModel):
    id: str
    created_at: datetime = Field(description="When it moved.")
    model: str | None = Field(description="Where it moved to. Null if it was deleted.")
    version: int | None
    key: str | None = Field(description="The caller's key: its id, `configured` for BETAHAT_API_KEY, or `local`.")
    key_name: str | None
    reason: str | None


@router.put("/aliases/{name}/{alias}", summary="Point an alias at a model", response_model=Alias)
def put_alias(request: Request, context: AppContext, name: ModelName, alias: AliasName, target: AliasTarget) -> Json:
    """Creates the alias or moves it. This process follows at once, and every other within a second."""
    return Json(aliases.point(context, name, alias, target.model, request.scope["caller"], target.reason))


@router.get("/aliases", summary="List aliases", response_model=Page[Alias])
def list_aliases(context: AppContext, paging: PageQuery, name: str | None = None) -> Json:
    return Json(aliases.list_aliases(context, paging, name))


@router.get("/aliases/{name}/{alias}", summary="Get an alias", response_model=Alias)
def get_alias(context: AppContext, name: ModelName, alias: AliasName) -> Json:
    return Json(aliases.show(context, name, alias))


@router.get("/aliases/{name}/{alias}/history", summary="List an alias's moves", response_model=Page[AliasMove])
def get_alias_history(context: AppContext, name: ModelName, alias: AliasName, paging: PageQuery) -> Json:
    """The newest first. To go back, point the alias at an earlier move's `model`."""
    return Json(aliases.history(context, name, alias, paging))


@router.delete("/aliases/{name}/{alias}", summary="Delete an alias", status_code=204)
def delete_alias(request: Request, context: AppContext, name: ModelName, alias: AliasName) -> None:
    """The model stays, and so does the alias's history."""
    aliases.delete(context, name, alias, request.scope["caller"])
