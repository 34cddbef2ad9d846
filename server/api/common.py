"""What the API's routes share."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, ConfigDict

from promptstem.server.errors import Problem
from promptstem.server.watcher import Answer

Name = Annotated[str, Path(description="The prompt's name.", examples=["planner"])]
NOT_MODIFIED: dict[int | str, dict[str, Any]] = {304: {"description": "`If-None-Match` matches."}}


class Body(BaseModel):
    # A misspelt `dry_run` must not promote for real.
    model_config = ConfigDict(extra="forbid", strict=True)


def api_router(tag: str, prefix: str = "/api/v1") -> APIRouter:
    problem = {"model": Problem, "description": "What happened, and what to do next."}
    return APIRouter(prefix=prefix, tags=[tag], responses={"4XX": problem, 503: problem})


def respond(request: Request, answer: Answer[Any]) -> Response:
    headers = {"ETag": answer.etag}
    if answer.etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(answer.body, headers=headers, media_type="application/json")
