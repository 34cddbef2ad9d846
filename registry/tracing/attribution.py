"""Which of the feedback that a proposer saw led to a line. This is inferred, not recorded."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from promptstem.registry.content import describe_inputs
from promptstem.registry.tracing.alignment import WORD
from promptstem.registry.tracing.feedback import Feedback, Proposal

_MOST_CAUSES = 3
_MOST_CHARACTERS = 4000
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\n")
_FUNCTION_WORDS = frozenset(
    WORD.findall(
        "a about an and any are as at be but by do does each every for from has have how if in "
        "into is it its must no not of on one or s should so t than that the their them then "
        "there they this to use was were what when which will with would you your"
    )
)


@dataclass(frozen=True)
class Cause:
    feedback: Feedback
    by: str  # "citation" if the proposer said so, "wording" if the two only share words
    quote: str  # the sentence of the feedback that is closest to the line


def attribute(line: str, proposal: Proposal) -> tuple[tuple[Cause, ...], list[Feedback]]:
    """The likely causes of a line, and all the feedback, each with the most relevant first."""
    terms, cited = _terms(line), _cited(line, proposal)
    scored = sorted(
        ((seen.position in cited, _overlap(terms, seen), seen) for seen in proposal.seen),
        key=lambda each: each[:2],
        reverse=True,
    )
    ranked = [seen for _, _, seen in scored]
    if causes := [seen for is_cited, _, seen in scored if is_cited]:
        by = "citation"
    else:
        best = scored[0][1] if scored else 0
        by, causes = "wording", [seen for _, score, seen in scored if score > 0.7 * best]
    found = (Cause(seen, by, _closest_sentence(terms, seen.text)) for seen in causes[:_MOST_CAUSES])
    return tuple(found), ranked


def _cited(line: str, proposal: Proposal) -> set[int]:
    line = line.strip()
    return {
        position
        for quotation, positions in proposal.citations
        if line and (quotation.strip() in line or line in quotation)
        for position in positions
    }


def _overlap(terms: frozenset[str], seen: Feedback) -> int:
    """Terms shared with the feedback. Those that the example's inputs also hold count double."""
    shared = terms & _terms(seen.text[:_MOST_CHARACTERS])
    if len(shared) < min(2, len(terms)):  # one word in common is chance
        return 0
    inputs = describe_inputs(seen.example.inputs)[:_MOST_CHARACTERS]
    return len(shared) + len(terms & _terms(inputs))


def _closest_sentence(terms: frozenset[str], text: str) -> str:
    sentences = _SENTENCE_END.split(text[:_MOST_CHARACTERS])
    return max(sentences, key=lambda sentence: len(terms & _terms(sentence)))


@lru_cache(maxsize=256)
def _terms(text: str) -> frozenset[str]:
    """The words that carry meaning, alone and in pairs."""
    words = [word for word in WORD.findall(text.lower()) if word not in _FUNCTION_WORDS]
    return frozenset([*words, *map(" ".join, pairwise(words))])
