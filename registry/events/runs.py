"""The events of an optimization. A run has no other state."""

import msgspec

from promptstem.registry.events.base import PromptEvent, stored_as
from promptstem.registry.refs import Ref


class RunEvent(PromptEvent, frozen=True):
    run: int

    @property
    def stream(self) -> str:
        return f"run:{self.run}"


class Citation(msgspec.Struct, frozen=True):
    """The proposer's own claim that some of the feedback it saw led to a line that it wrote."""

    line: Ref  # the line's text, or a quotation from it
    evaluations: tuple[int, ...]  # positions of Evaluated events


@stored_as("RunStarted")
class RunStarted(RunEvent, frozen=True):
    version: int  # the seed
    settings: Ref


@stored_as("CandidateProposed")
class CandidateProposed(RunEvent, frozen=True):
    """Recorded for a repeat too, when `version` already existed."""

    version: int
    parents: tuple[int, ...]
    iteration: int
    minibatch: tuple[Ref, ...] = ()  # examples
    evaluations: tuple[int, ...] = ()  # positions of the Evaluated events that the proposer saw
    request: Ref | None = None  # None where no model was asked, as when a deletion is tried
    rationale: Ref | None = None  # a text
    citations: tuple[Citation, ...] = ()


@stored_as("CandidateAccepted")
class CandidateAccepted(RunEvent, frozen=True):
    """The search kept it. Of a version's acceptances and rejections, the last one stands."""

    version: int
    reason: Ref  # a text


@stored_as("CandidateRejected")
class CandidateRejected(RunEvent, frozen=True):
    version: int
    reason: Ref  # a text


@stored_as("RunFinished")
class RunFinished(RunEvent, frozen=True):
    version: int  # the winner, which is the seed if nothing beat it
