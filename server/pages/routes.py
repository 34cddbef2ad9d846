"""All the pages as one router, and the page for an error."""

from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from promptstem.server.pages import editing, reading, releasing, runs
from promptstem.server.pages.rendering import render

router = APIRouter(include_in_schema=False)
router.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
for area in (reading, editing, releasing, runs):
    router.include_router(area.router)


def error_page(request: Request, status: int, message: str) -> Response:
    if status != 401:
        return render(request, "error.html", status, status=status, message=message)
    refused = request.scope["path"] == "/sign-in"
    error = message if refused else ""
    return render(request, "sign_in.html", status, error=error, next=_destination(request))


def _destination(request: Request) -> str:
    """Where to go on to after signing in."""
    path = request.scope["path"]
    if path == "/sign-in" or request.method != "GET":
        return request.query_params.get("next", "/")
    return f"{quote(path, safe='/@')}?{request.query_params}".removesuffix("?")
