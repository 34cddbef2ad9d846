"""What applications call. Until the log grows, the answers come from memory."""

from typing import Annotated

from fastapi import Query, Request, Response

from promptstem.registry.changes import Changes, read_changes
from promptstem.registry.feed import FeedPage, read_feed
from promptstem.registry.names import PRODUCTION
from promptstem.registry.outcomes.report import Report
from promptstem.registry.remote.source import MAX_WAIT_SECONDS
from promptstem.registry.serving import Serving, read_serving
from promptstem.registry.times import parse_moment
from promptstem.registry.versions import Version, load_version
from promptstem.server.access import AsReader, identify, watcher_of
from promptstem.server.api.common import NOT_MODIFIED, Name, api_router, respond
from promptstem.server.watcher import Answer

router = api_router("Fetching")

Wait = Annotated[
    float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait if there is nothing new.")
]


@router.get("/prompts/{name:path}", response_model=Version, responses=NOT_MODIFIED)
async def fetch(
    request: Request,
    name: Name,
    env: str = PRODUCTION,
    version: int | None = None,
    key: str | None = None,
) -> Response:
    """The version that `env` serves, or one by number. A user's `key` places them in a canary."""
    watcher = watcher_of(request)
    if version is None:
        serving = await watcher.answer(read_serving, name, env, None)
        version = serving.value.choose(key).version
    answer = await watcher.answer(load_version, name, version)
    answer.value.servable()
    return respond(request, answer)


@router.get("/serving/{name:path}", response_model=Serving, responses=NOT_MODIFIED)
async def serving(
    request: Request, name: Name, env: str = PRODUCTION, as_of: str | None = None
) -> Response:
    """Both versions of a canary and the move behind them, now or at a past moment."""
    answer = await watcher_of(request).answer(read_serving, name, env, parse_moment(as_of))
    return respond(request, answer)


@router.get("/changes", response_model=Changes)
async def changes(request: Request, after: str | None = None, wait: Wait = 0) -> Response:
    """The prompts that moved after a cursor. With `everything`, fetch all that you hold again."""
    watcher = watcher_of(request)
    with watcher.expecting() as next_change:
        answer = await watcher.answer(read_changes, after)
        if wait and not answer.value:
            news = await next_change(wait)
            if news is None:
                await identify(request)
            answer = Answer(news) if news else await watcher.answer(read_changes, after)
    return Response(answer.body, media_type="application/json")


@router.get("/versions/{name:path}", response_model=Version, responses=NOT_MODIFIED)
async def show(request: Request, name: Name, version: int) -> Response:
    """Any version, even a redacted one."""
    return respond(request, await watcher_of(request).answer(load_version, name, version))


@router.get("/events")
async def events(
    request: Request,
    after: Annotated[int, Query(ge=0, le=2**53)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    wait: Wait = 0,
) -> FeedPage:
    """The log after a position, without the events of tokens and webhooks."""
    watcher = watcher_of(request)
    with watcher.expecting(any_event=True) as next_event:
        if wait and after >= watcher.position:
            await next_event(wait)
            await identify(request)  # the token may have been revoked meanwhile
    return (await watcher.answer(read_feed, after, limit)).value


@router.post("/outcomes", status_code=204)
def report(registry: AsReader, report: Report) -> None:
    """Record how served versions did. A report sent again with the same `id` counts once."""
    registry.report(report)
