"""What a spec with `fixed()` or `random()` may say, and the memory that they take. Light to import."""

from app.compute.design.shape import MAX_MOMENT_COLUMNS
from app.errors import Invalid
from app.features.kinds.levels import LevelTerm
from app.features.layout import Layout
from app.scoring.predictors.base import count_outputs
from app.spec.columns import Profiles
from app.training.candidate import Candidate, SettledSpec, clash
from app.training.lambdas import count_points
from app.training.models.kind import Needs

MOST_COLUMNS_BESIDE_CURVES = 300
"""Coefficients of the linear fit from which an additive model's levels start."""


def level_terms(layout: Layout) -> list[LevelTerm]:
    return [term for term in layout.compact if isinstance(term, LevelTerm)]


def why_no_levels(spec: SettledSpec, n_columns: int, n_classes: int | None) -> Invalid | None:
    """What keeps a linear or an additive model from having such terms."""
    if spec.loss and not spec.loss.smooth:
        smooth = "'logistic'" if n_classes else "'huber'"
        return clash("model.loss", f"fixed() and random() need a smooth loss, such as {smooth}")
    if spec.solver.type != "auto":
        return clash("solver", "fixed() and random() have a solver of their own. Leave out `solver.type`")
    count = (1 + n_columns) * count_outputs(n_classes)
    if spec.model.type == "linear" and count > MAX_MOMENT_COLUMNS:
        detail = (
            f"Beside fixed() or random() a model can have {MAX_MOMENT_COLUMNS:,} coefficients, and this has {count:,}. "
            "List fewer features, or put other labels in random() too."
        )
        return Invalid("too_many_terms", detail, field="features")
    return None


def check_levels(spec: SettledSpec, layout: Layout, n_classes: int | None) -> None:
    terms = level_terms(layout)
    if terms and (refusal := why_no_levels(spec, layout.width, n_classes)):
        raise refusal
    labels = [frozenset(term.variables) for term in terms]
    if twice := [term for term, own in zip(terms, labels, strict=True) if labels.count(own) > 1]:
        raise clash("features", f"{twice[0].name} and {twice[1].name} have the same levels. Leave out one")


def needs_with_levels(
    needs: Needs, candidate: Candidate, profiles: Profiles, n_rows: int, n_classes: int | None
) -> Needs:
    """Adds to what the model needs without them."""
    sizes = [min(term.most_levels(profiles), n_rows) for term in level_terms(candidate.layout)]
    if not sizes:
        return needs
    outputs = count_outputs(n_classes)
    n_columns = 1 + candidate.layout.width
    if candidate.spec.model.type == "additive":
        n_columns = min(n_columns, 1 + MOST_COLUMNS_BESIDE_CURVES // outputs)
    codes_and_targets = n_rows * (50 + 16 * len(sizes))
    level_gram = 60 * n_rows * (len(sizes) - 1) * outputs**2
    columns_by_level = 48 * sum(sizes) * outputs**2 * (n_columns + 2)
    labels = 500 * sum(sizes)
    effects = 8 * sum(sizes) * outputs * count_points(candidate.spec.penalty)
    memory = codes_and_targets + level_gram + columns_by_level + labels
    return needs._replace(memory=needs.memory + memory, kept=needs.kept + effects, all_rows=False)
