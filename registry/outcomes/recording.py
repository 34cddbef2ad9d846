"""Recording a report."""

from typing import TYPE_CHECKING

from promptstem.registry.events.outcomes import Observed, OutcomesReported
from promptstem.registry.outcomes.report import Report

if TYPE_CHECKING:
    from promptstem.registry.storage.transaction import Transaction


def record(tx: "Transaction", report: Report) -> None:
    outcomes = (
        Observed(o.name, o.version, o.env, o.score, tx.put(o.details()) if o.details() else None)
        for o in report.outcomes
    )
    tx.append(OutcomesReported(report.id, tuple(outcomes)))
