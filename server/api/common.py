"""What the API's routes share."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from promptstem.registry.templates import Message
from promptstem.server.errors import Problem
from promptstem.server.watcher import Answer

Name = Annotated[str, Path(description="The prompt's name.", examples=["planner"])]
NOT_MODIFIED: dict[int | str, dict[str, Any]] = {304: {"description": "`If-None-Match` matches."}}


# Without fail_fast, a list of a million wrong items would make a million errors.
Texts = Annotated[list[str], Field(fail_fast=True)]
Environments = Annotated[Texts, Field(max_length=50)]
Template = str | Annotated[list[Message], Field(max_length=10_000, fail_fast=True)]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, json_schema_extra={"additionalProperties": False})

    @model_validator(mode="before")
    @classmethod
    def refuse_unknown_fields(cls, given: Any) -> Any:
        """A misspelt `dry_run` must not promote for real. One such field is enough to stop at."""
        known = cls.model_fields
        for name in given if isinstance(given, dict) else ():
            if name not in known:
                raise ValueError(f"{name[:100]!r} is not one of {', '.join(known)}")
        return given


def api_router(tag: str, prefix: str = "/api/v1") -> APIRouter:
    problem = {"model": Problem, "description": "What happened, and what to do next."}
    return APIRouter(prefix=prefix, tags=[tag], responses={"4XX": problem, 503: problem})


def respond(request: Request, answer: Answer[Any]) -> Response:
    headers = {"ETag": answer.etag}
    if answer.etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(answer.body, headers=headers, media_type="application/json")
