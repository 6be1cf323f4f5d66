"""An audit in words, for the terminal and the page."""

from typing import NamedTuple

from fedward_simulations.audit.judging import ENOUGH
from fedward_simulations.audit.results import AuditResults, Edge, ModelAudit

NOT_TRIED = "not tried"


class Cell(NamedTuple):
    text: str
    detail: str = ""
    is_leak: bool = False


class Row(NamedTuple):
    """`cells` are the AUROC, rows rebuilt, attributes from sums and from the model, and membership."""

    level: str
    name: str
    model: ModelAudit
    cells: list[Cell]


def summary_rows(audit: AuditResults) -> list[Row]:
    models = [(level, name, model) for level, own in audit.levels.items() for name, model in own.models.items()]
    return [Row(*entry, _cells(entry[2])) for entry in [*models, ("control", "deep trees, exact", audit.control)]]


def _cells(model: ModelAudit) -> list[Cell]:
    if model.refused:
        return []
    rebuilt = NOT_TRIED if model.rebuilt is None else f"{model.rebuilt:,}" + "+" * (model.rebuilt >= ENOUGH)
    return [
        Cell("none" if model.auroc is None else f"{model.auroc:.3f}"),
        Cell(rebuilt, is_leak=bool(model.rebuilt)),
        *map(_edge, (model.attributes_from_sums, model.attributes_from_model, model.membership)),
    ]


def _edge(edge: Edge | None) -> Cell:
    if edge is None:
        return Cell(NOT_TRIED)
    low, high = (f"{100 * end:+z.1f}" for end in edge.interval)
    detail = f"{edge.members:.1%} against {edge.chance:.1%}; {low} to {high}"
    return Cell(f"{100 * edge.gain:+z.1f}", detail, edge.is_clear)


def verdicts(audit: AuditResults) -> list[tuple[str, bool]]:
    """Return sentences, each with whether it is a warning."""
    found = []
    if not audit.control.rebuilt:
        why = audit.control.refused or "The rows may have too few uncommon values to be told apart."
        found.append((f"The control rebuilt no row, so a count of 0 shows nothing on this data. {why}", True))
    for level, own in audit.levels.items():
        run = {name: model for name, model in own.models.items() if not model.refused}
        leaky = [name for name, model in run.items() if model.rebuilt]
        untried = [name for name, model in run.items() if model.rebuilt is None]
        parts = [f"rows were rebuilt for {', '.join(leaky)}"] if leaky else []
        parts += ["these attacks rebuilt no row"] * (not leaky and len(untried) < len(run))
        parts += [f"the audit has no attack on the rows in the sums of {', '.join(untried)}"] * bool(untried)
        edges = [(m.attributes_from_sums, m.attributes_from_model) for m in run.values()]
        parts += ["attributes were guessed beyond chance"] * any(e and e.is_clear for pair in edges for e in pair)
        parts += ["membership was told beyond chance"] * any(
            m.membership and m.membership.is_clear for m in run.values()
        )
        found.append((f"Under {level}: {'; '.join(parts) or 'every model was refused'}.", bool(leaky)))
    return found
