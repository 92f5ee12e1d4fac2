"""The page: words first, then figures, plots, coefficients and the spec."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

from app.compute.metrics.summary import tunable
from app.errors import Notice
from app.features.encoding import spell
from app.scoring.model import Model
from app.services.datasets import datasets
from app.services.models.registry import ReadyModel, challenge_of
from app.spec.effects import EffectItem
from app.spec.plots import PlotSize
from app.spec.results import INTERCEPT, Coefficient, ModelReport
from app.web.conditions import conditions
from app.web.names import ROW_SETS, name_of
from app.web.plots import catalog
from app.web.plots.canvas import Drawing, render
from app.web.plots.effects import title_of
from app.web.plots.fits import by_size
from app.web.plots.labels import number, ratio
from app.web.report import summary
from app.web.report.cards import card_section
from app.web.report.table import Table
from app.web.templates import template

_MAX_COEFFICIENTS_IN_ORDER = 40
_MAX_COEFFICIENTS = 500
_MAX_RULES = 200
_MAX_WORDS = 10
_STYLE = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
POLICY = f"default-src 'none'; img-src data:; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; form-action 'none'"
"""It is repeated in the page, so that it still holds in a saved copy."""

_ROW_SETS = ROW_SETS | {"baseline": "Baseline"}
_COEFFICIENT_COLUMNS = {
    "estimate": "Estimate",
    "standardized": "Standardised",
    "std_error": "Std. error",
    "ci": "Interval",
    "p_value": "p-value",
    "odds_ratio": "Odds ratio",
    "ratio": "Ratio",
    "vif": "VIF",
}


@dataclass(frozen=True)
class _Figure:
    title: str
    caption: str
    drawing: Drawing


def prepare(subject: catalog.PlottedModel) -> Callable[[], str]:
    """Does the reading. What it returns draws the plots and writes the page, as a task."""
    plots = [
        _Figure(plot.title, plot.caption_for(subject), plot.drawing_of(subject))
        for plot in catalog.available(subject).values()
    ]
    file = datasets.name_of(subject.context, subject.model.dataset)
    verdict = summary.how_well(subject.report, subject.scoring)
    if met := challenge_of(subject.context, subject.model.id):
        verdict += f" {summary.against_champion(*met)}"
    words = _strongest_words(subject.effect_items)
    carded = subject.scoring if subject.scoring.card else None
    return partial(_page, subject.model, subject.report, plots, words, file, verdict, carded)


def _page(
    model: ReadyModel,
    report: ModelReport,
    figures: list[_Figure],
    words: Table,
    file: str | None,
    verdict: str,
    carded: Model | None,
) -> str:
    def encoded(figure: _Figure, size: PlotSize) -> str:
        return base64.b64encode(render(figure.drawing, "svg", size)).decode()

    plots = [(figure, encoded(figure, "normal"), encoded(figure, "narrow")) for figure in figures]
    return template("report/report.html").render(
        policy=POLICY,
        style=_STYLE,
        title=f"{model.name}, version {model.version}" if model.name else f"A model of {report.spec.target}",
        file=file,
        warnings=_by_code(warning for warning in report.warnings if warning.severity == "warning"),
        notes=[note for note in report.warnings if note.severity == "note"],
        references=_references(report),
        model=model,
        report=report,
        fitted=summary.what_was_fitted(report),
        conditions=conditions(report),
        verdict=verdict,
        metrics=_metrics(report),
        per_class=_per_class(report),
        plots=plots,
        card=carded and card_section(carded, report.spec),
        effects=_effects(report),
        variances=Table(["Term", "Standard deviation"], [[one.term, _cell(one.std)] for one in report.variances]),
        words=words,
        coefficients=_coefficients(report),
        rules=(report.rules or [])[:_MAX_RULES],
        facts=[
            (name_of(name), _cell(value))
            for name, value in (report.fit.model_dump() | report.statistics).items()
            if value is not None
        ],
        spec=_a_line_for_each_field(report.spec.model_dump(mode="json", exclude_none=True)),
    )


def _a_line_for_each_field(spec: dict[str, Any]) -> str:
    """Indenting would give each of a wide model's features a line."""
    lines = (f'  "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in spec.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def _by_code(warnings: Iterable[Notice]) -> list[list[Notice]]:
    by_code: dict[str, list[Notice]] = defaultdict(list)
    for warning in warnings:
        by_code[warning.code].append(warning)
    return list(by_code.values())


def _references(report: ModelReport) -> Table:
    return Table(
        ["Input", "Reference level"], [[name, spell(level)] for name, level in report.reference_levels.items()], 2
    )


def _cell(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, list | tuple):
        return " to ".join(map(_cell, value))
    if isinstance(value, bool | str):
        return value.replace("_", " ") if isinstance(value, str) else "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else number(value, 4)


def _metrics(report: ModelReport) -> Table:
    sets = {title: metrics for name, title in _ROW_SETS.items() if (metrics := getattr(report.metrics, name))}
    higher = tunable(len(report.classes) if report.classes else None)
    better = {name: "higher" if is_higher else "lower" for name, is_higher in higher.items()}
    rows = [
        [name_of(name), better.get(name, ""), *(_cell(metrics.get(name)) for metrics in sets.values())]
        for name in report.metrics.train
        if name != "per_class"
    ]
    return Table(["Metric", "Better if", *sets], rows, labels=2)


def _per_class(report: ModelReport) -> Table | None:
    classes = summary.judged_on(report)[1].get("per_class")
    if not classes:
        return None
    names = [name for name in classes[0] if name != "class"]
    return Table(
        ["Class", *map(name_of, names)],
        [[spell(one["class"]), *(_cell(one[name]) for name in names)] for one in classes],
    )


def _effects(report: ModelReport) -> Table:
    rows = [[one.term, _cell(one.importance), "–" if one.edf is None else f"{one.edf:.1f}"] for one in report.effects]
    return Table(["Term", "Importance", "Degrees of freedom"], rows)


def _strongest_words(items: list[EffectItem]) -> Table:
    rows = []
    for item in items:
        if item.types == ["text"] and item.effect:
            effects = list(zip(item.axis_values()[0], np.ravel(item.effect), strict=True))
            raising = [f"“{word}”" for word, effect in effects if effect > 0]
            lowering = [f"“{word}”" for word, effect in effects if effect < 0]
            rows.append([title_of(item), ", ".join(raising[:_MAX_WORDS]), ", ".join(lowering[:_MAX_WORDS])])
    return Table(["Term", "Raise the score most", "Lower it most"], rows, labels=3)


def _coefficients(report: ModelReport) -> Table:
    shown: list[Coefficient] = report.coefficients
    if len(shown) > _MAX_COEFFICIENTS_IN_ORDER:
        kept = [one for one in by_size(shown) if one.estimate]
        shown = ([one for one in shown if one.term == INTERCEPT] + kept)[:_MAX_COEFFICIENTS]
    columns = [name for name in _COEFFICIENT_COLUMNS if any(getattr(one, name) is not None for one in shown)]
    titles = _COEFFICIENT_COLUMNS | {"ci": f"{report.spec.inference.confidence * 100:g}% interval"}
    labels = ["Term", "Class"] if any(one.class_ is not None for one in shown) else ["Term"]

    def row(one: Coefficient) -> list[str]:
        cells = {name: _cell(getattr(one, name)) for name in columns}
        cells |= {name: ratio(getattr(one, name)) for name in ("odds_ratio", "ratio") if getattr(one, name) is not None}
        if one.p_value is not None and one.p_value < 1e-4:
            cells["p_value"] = "< 0.0001"
        return [one.term, *([] if one.class_ is None else [spell(one.class_)]), *cells.values()]

    head = labels + [titles[name] for name in columns]
    return Table(head, [row(one) for one in shown], len(labels))
