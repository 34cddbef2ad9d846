"""Reports from production."""

import msgspec

from promptstem.registry.events.base import Event, stored_as
from promptstem.registry.refs import Ref


class Observed(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a version did on one request."""

    prompt: str
    version: int
    env: str | None = None
    score: float | None = None
    details: Ref | None = None  # the inputs, output, expected output and feedback


@stored_as("OutcomesReported")
class OutcomesReported(Event, frozen=True):
    report: str
    outcomes: tuple[Observed, ...]

    @property
    def stream(self) -> str:
        return report_stream(self.report)


def report_stream(report: str) -> str:
    return f"report:{report}"
