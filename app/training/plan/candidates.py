"""From one point of the grid to a candidate: its settled spec and its terms."""

from dataclasses import replace

from app.errors import Invalid, suggest
from app.features.base_design import LARGEST_VALUE
from app.features.expressions.source import inputs_behind
from app.features.layout import Layout, lay_out
from app.features.terms import parse_term
from app.spec.columns import Profiles, find_column, match_column
from app.spec.results import Params
from app.spec.training import Preprocess, TrainingSpec
from app.training.candidate import Candidate, SettledSpec, changed, clash
from app.training.data.target import Target
from app.training.models.kinds import KINDS
from app.training.models.levels.terms import check_levels, why_no_levels
from app.training.models.monotone import check_monotone
from app.training.models.words.terms import check_words, word_terms
from app.training.plan.derived import Derived
from app.training.plan.large_labels import large_labels, with_levels


def make_candidate(
    params: Params, spec: TrainingSpec, target: Target, columns: Profiles, derived: Derived, max_terms: int
) -> Candidate:
    """`spec` is the request with `params` written into it, and `columns` are the table's own."""
    profiles = {**columns, **derived.profiles}
    spec = changed(spec, preprocess=_settle_preprocess(spec.preprocess, columns, profiles))
    if spec.class_weight and target.task == "regression":
        raise clash("class_weight", "`class_weight` needs classes, and this is a regression")
    kind = KINDS[spec.model.type]
    if spec.monotone and not kind.takes_monotone:
        able = " or ".join(repr(name) for name, each in KINDS.items() if each.takes_monotone)
        raise clash("monotone", f"A {kind.name} model cannot be held monotone. Set `model` to {able}")
    if spec.exposure and kind.name == "linear" and not spec.model.loss and not spec.inference.dispersion:
        # Poisson's loss is then the default, and nobody has said that the target varies as little as it assumes.
        spec = changed(spec, inference=changed(spec.inference, dispersion="auto"))
    settled = kind.settle(spec, target, profiles, in_grid=bool(params))
    intercept = spec.model.intercept
    features = spec.features or []

    def laid_out(large: dict[str, str]) -> Layout:
        written = [with_levels(large[text], settled) if text in large else text for text in features]
        return lay_out(written, settled.preprocess, columns, derived.profiles, intercept=intercept, max_terms=max_terms)

    large = large_labels(features, settled, columns, profiles)
    layout = laid_out(large)
    if large and why_no_levels(settled, layout.width, target.n_classes):
        large = {}
        layout = laid_out(large)

    used = {*layout.columns, *inputs_behind(layout.columns, derived.expressions)}
    if target.column in used:
        raise Invalid("invalid_term", f"The target {target.column!r} cannot be a feature too.", field="features")
    if both := [name for name in spec.exclude if name in used]:
        raise Invalid("invalid_term", f"{both[0]!r} is in both `features` and `exclude`.", field="exclude")
    for term in layout.compact:
        if kind.name not in term.models:
            able = " or ".join(map(repr, term.models))
            raise clash("features", f"{term.name!r} is not for a {kind.name} model. Set `model` to {able}")
    if not layout.terms and not layout.compact and not (kind.has_intercept and intercept):
        raise Invalid("no_features", "Only a linear model with an intercept can do without features.", field="features")
    if word_terms(layout):
        check_words(settled, target.n_classes)
        # The words are fitted on the scale of the link, which therefore cannot be left to each fit.
        settled = replace(settled, model=changed(settled.model, loss=settled.model.loss or "squared"))
    kind.check_terms(settled, layout, profiles, target.n_classes)
    check_levels(settled, layout, target.n_classes)
    check_monotone(settled, layout, derived.expressions, profiles, target.n_classes)
    if not params:
        _check_named_features(settled, layout)
    roles = [name for name in (spec.weight, spec.offset) if name and name in columns]
    _check_sizes([*layout.columns, target.column, *roles, *derived.profiles], profiles)
    return Candidate(params, settled, layout, large)


def _settle_preprocess(preprocess: Preprocess, columns: Profiles, profiles: Profiles) -> Preprocess:
    categorical = [find_column(name, profiles, "preprocess.categorical") for name in preprocess.categorical]
    if dates := [name for name in categorical if profiles[name].type == "datetime"]:
        way_out = "Use month() or weekday() of it, or read it again with `types`"
        raise clash("preprocess.categorical", f"{dates[0]!r} holds dates. {way_out}")
    reference = {}
    for name, level in preprocess.reference.items():
        atom = parse_term(name, columns, "preprocess.reference")[0]
        column = match_column(atom.column, profiles) or atom.column
        reference[f"{atom.function}({column})" if atom.function else column] = level
    return changed(preprocess, categorical=categorical, reference=reference)


def _check_named_features(spec: SettledSpec, layout: Layout) -> None:
    labels = [variable.name for variable in layout.labels]
    for field, named, what, known in (
        ("preprocess.reference", spec.preprocess.reference, "categorical feature", labels),
        ("penalty.factors", spec.penalty.factors, "feature", layout.columns),
    ):
        if unused := [name for name in named if name not in known]:
            raise Invalid("unknown_column", f"{unused[0]!r} is not a {what}.{suggest(unused[0], known)}", field=field)


def _check_sizes(names: list[str], profiles: Profiles) -> None:
    for name in names:
        profile = profiles[name]
        if profile.type == "numeric" and max(-float(profile.min or 0), float(profile.max or 0)) > LARGEST_VALUE:
            detail = f"{name!r} has values beyond {LARGEST_VALUE:g}. Rescale it."
            raise Invalid("invalid_value", detail, field="features")
