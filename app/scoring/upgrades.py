"""Brings what an earlier release stored up to the present. Each function leaves a present document as it is.

A model is upgraded as it is loaded or imported. To change its format, raise `Model.format_version` and append a step.
A report is served as it is stored, so a migration upgrades it once, and an import as it reads it. What a migration
calls here is part of that migration: give a later change a function of its own.
"""

from collections.abc import Callable
from typing import Any

Document = dict[str, Any]

UPGRADES: list[Callable[[Document], Document]] = []
"""The first takes a model's JSON from format 1 to format 2, and so on."""


def upgrade(document: Any) -> Any:
    """Anything but a model of an earlier format is left for validation to judge."""
    version = document.get("format_version") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        return document
    for reached, step in enumerate(UPGRADES[version - 1 :], version + 1):
        try:
            document = step(document) | {"format_version": reached}
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"This is not a model of format {version}") from error
    return document


def upgrade_export(export: Any) -> Any:
    """A damaged one is left for validation, which names the field at fault."""
    try:
        model, report = upgrade_report(export["model"], export["report"])
    except (LookupError, TypeError, AttributeError):
        return export
    return export | {"model": model, "report": report}


def upgrade_report(model: Document, report: Document) -> tuple[Document, Document]:
    """The first release recorded no kind or loss, and smeared a quantile of a log, which needs no correction."""
    if report.get("kind"):
        return model, report
    kind = _kind(model, report)
    loss = _linear_loss(report) if kind == "linear" else None
    if model.get("smearing") is not None and loss in ("absolute", "quantile"):
        model = model | {"smearing": 1.0}
    return model, report | {"kind": kind, "loss": loss}


def _kind(model: Document, report: Document) -> str:
    match model["predictor"]["type"]:
        case "network":
            return "mlp"
        case "forest":
            return "tree" if report.get("rules") else "forest"
        case same:
            return same


def _linear_loss(report: Document) -> str:
    """What tuning chose overrides the spec, which leaves the loss open where the candidates differed."""
    selected = report.get("selected") or {}
    settings = report["spec"]["model"]
    if isinstance(selected.get("model"), dict):
        settings = settings | selected["model"]
    default = "squared" if report["task"] == "regression" else "logistic"
    return selected.get("model.loss", settings.get("loss")) or default
