"""Giving each line the versions that introduced and reworded it, and the reasons why."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from promptstem.registry.errors import NotFound
from promptstem.registry.storage.database import Reader
from promptstem.registry.tracing.alignment import Likeness, lines_of
from promptstem.registry.tracing.attribution import Cause, attribute
from promptstem.registry.tracing.feedback import Feedback, Proposal, load_proposals
from promptstem.registry.tracing.walk import Birth, births
from promptstem.registry.versions import Version


@dataclass(frozen=True)
class BlamedLine:
    line: int
    text: str
    version: int  # its last rewording
    introduced: int
    author: str
    at: datetime
    run: int | None
    message: str | None
    feedback: tuple[str, ...]  # recorded: all that the proposer saw, the most relevant first
    causes: tuple[Cause, ...]  # attributed: the part of it that led to this line


@dataclass(frozen=True)
class Wording:
    """A line as one version wrote it."""

    text: str
    version: int
    origin: str
    author: str
    at: datetime
    run: int | None
    message: str | None
    rationale: str | None
    seen: tuple[Feedback, ...]
    causes: tuple[Cause, ...]


@dataclass(frozen=True)
class LineStory:
    name: str
    version: int
    line: int
    wordings: tuple[Wording, ...]  # oldest first


class _Edit(NamedTuple):
    version: Version
    text: str


def blame(db: Reader, version: Version) -> list[BlamedLine]:
    lines = lines_of(version)
    edits = _trace(db, version, range(len(lines)))
    proposals = load_proposals(db, version.name, _proposed(each[0] for each in edits.values()))
    blamed = []
    for index, text in enumerate(lines):
        last = _explain(edits[index][0], proposals)
        blamed.append(
            BlamedLine(
                line=index + 1,
                text=text,
                version=last.version,
                introduced=edits[index][-1].version.version,
                author=last.author,
                at=last.at,
                run=last.run,
                message=last.message or last.rationale,
                feedback=tuple(dict.fromkeys(seen.text for seen in last.seen if seen.text)),
                causes=last.causes,
            )
        )
    return blamed


def tell_line(db: Reader, version: Version, line: int) -> LineStory:
    if not 1 <= line <= (count := len(lines_of(version))):
        raise NotFound(f"{version} has no line {line}. Its last is line {count}.")
    edits = _trace(db, version, [line - 1])[line - 1]
    proposals = load_proposals(db, version.name, _proposed(edits), outputs=True)
    wordings = tuple(_explain(edit, proposals) for edit in reversed(edits))
    return LineStory(version.name, version.version, line, wordings)


def _trace(db: Reader, version: Version, indexes: Iterable[int]) -> dict[int, list[_Edit]]:
    """For each of these lines, the versions that wrote it, newest first."""
    likeness = Likeness(lines_of(version))
    edits: dict[int, list[_Edit]] = defaultdict(list)
    # By ancestor: the lines being followed, each with its place in that ancestor.
    followed: dict[int, dict[int, int]] = defaultdict(dict)
    followed[version.version] = {index: index for index in indexes}
    for birth in births(db, version):
        child = birth.child
        if places := followed.pop(child.version.version, None):
            written = _hand_kept_lines_up(birth, places, followed)
            for index, place in written.items():
                edits[index].append(_Edit(child.version, child.lines[place]))
            _hand_reworded_lines_up(birth, written, followed, likeness)
        if not any(followed.values()):
            break
    return edits


def _hand_kept_lines_up(
    birth: Birth, places: dict[int, int], followed: dict[int, dict[int, int]]
) -> dict[int, int]:
    """Returns the lines that no parent had."""
    for parent, alignment in zip(birth.parents, birth.alignments, strict=True):
        kept = alignment.kept
        inherited = {i: old for i, place in places.items() if (old := kept[place]) is not None}
        followed[parent.version.version] |= inherited
        places = {index: places[index] for index in places.keys() - inherited.keys()}
    return places


def _hand_reworded_lines_up(
    birth: Birth, places: dict[int, int], followed: dict[int, dict[int, int]], likeness: Likeness
) -> None:
    for parent, alignment in zip(birth.parents, birth.alignments, strict=True):
        if places:
            earlier = alignment.rewordings(likeness)
            reworded = {i: earlier[place] for i, place in places.items() if place in earlier}
            followed[parent.version.version] |= reworded
            places = {i: place for i, place in places.items() if i not in reworded}


def _proposed(edits: Iterable[_Edit]) -> set[int]:
    return {edit.version.version for edit in edits if edit.version.run}


def _explain(edit: _Edit, proposals: dict[int, Proposal]) -> Wording:
    version = edit.version
    proposal = proposals.get(version.version)
    causes, seen = attribute(edit.text, proposal) if proposal else ((), [])
    return Wording(
        text=edit.text,
        version=version.version,
        origin=version.origin,
        author=version.author,
        at=version.created_at,
        run=version.run,
        message=version.message,
        rationale=proposal.rationale if proposal else None,
        seen=tuple(seen),
        causes=causes,
    )
