"""The application: every route, behind one gate."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from promptstem.registry.api import Registry
from promptstem.server import sessions
from promptstem.server.errors import handle_errors
from promptstem.server.gate import Gate
from promptstem.server.watcher import Watcher

MAX_BODY_BYTES = 16 * 2**20


def create_app(registry: Registry) -> FastAPI:
    app = FastAPI(
        title="promptstem",
        version=version("promptstem"),
        # FastAPI's own documentation pages load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=MAX_BODY_BYTES,
        lifespan=_background_work,
    )
    app.state.watcher = Watcher(registry)
    app.add_middleware(Gate)
    app.include_router(sessions.router)
    # The pages go here: `router` and `error_page` (an `errors.ErrorPage`) from `pages.routes`.
    # That router serves its own files under /static/, which needs no token.
    handle_errors(app, _plain_error)
    return app


def _plain_error(request: Request, status: int, message: str) -> Response:
    return PlainTextResponse(message, status)


@asynccontextmanager
async def _background_work(app: FastAPI) -> AsyncIterator[None]:
    following = asyncio.create_task(app.state.watcher.follow())
    yield
    following.cancel()
