"""A request read against a table's profile: everything that can be settled or refused without reading a row."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.compute.arrays import Bools
from app.compute.metrics.summary import tunable
from app.errors import Invalid, Notice
from app.features.expressions.formula import expand_formula
from app.features.expressions.parser import parse
from app.features.expressions.source import Expressions, inputs_behind
from app.features.selection import default_features
from app.features.terms import parse_term
from app.spec.columns import Profiles, TableProfile, find_column, match_column
from app.spec.training import SplitSpec, TrainingSpec
from app.training.candidate import Candidate, changed, clash
from app.training.data.target import Target, find_target
from app.training.lambdas import count_points
from app.training.plan.automatic import candidates_of_options, is_automatic
from app.training.plan.candidates import make_candidate
from app.training.plan.derived import Derived, columns_of, whole_offset, without_formula
from app.training.plan.grid import expand_grid
from app.training.plan.ignored import ignored_fields
from app.training.plan.large_labels import default_folds
from app.training.plan.metric import settle_metric
from app.training.plan.resampling import natural_folds, settle_clusters, settle_cv, settle_split, time_order
from app.training.plan.scorecard import check_scorecard, with_steps


@dataclass(frozen=True)
class Plan:
    request: TrainingSpec
    """Settled in what all candidates share: the target, rows and folds. For the rest, ask a candidate."""
    target: Target
    metric: str
    n_rows: int
    profiles: Profiles
    """Of the table's own columns, and of the computed ones."""
    expressions: Expressions
    offset: str | None
    """The column that is added to the score, which takes in the log of the exposure."""
    kept: Bools | None
    """The rows that `where` keeps."""
    candidates: list[Candidate]
    notices: list[Notice]
    rulings: Sequence[Notice] = ()
    """What was decided for the user once the rows were known."""

    @property
    def tuned(self) -> bool:
        return len(self.candidates) > 1 or count_points(self.candidates[0].spec.penalty) > 1

    @property
    def n_options(self) -> int:
        """Those that `model: auto` compares. Any other plan has one."""
        return len({candidate.option and candidate.option.title for candidate in self.candidates})

    @property
    def keeps_fits(self) -> bool:
        """Whether its candidates are so few that the winner's fits can be kept from tuning, and not made again."""
        return len(self.candidates) == self.n_options

    @property
    def higher_is_better(self) -> bool:
        """Of its `metric`."""
        return tunable(self.target.n_classes)[self.metric]

    @property
    def reports_cv(self) -> bool:
        return self.request.cv.type != "none"

    @property
    def chooses_threshold(self) -> bool:
        return not isinstance(self.request.threshold, float)


def make_plan(spec: TrainingSpec, n_rows: int, derived: Derived, max_terms: int) -> Plan:
    """`n_rows` counts all the dataset's rows."""
    columns = columns_of(derived.table, spec.timezone)
    profiles = {**columns, **derived.profiles}
    as_written = spec
    spec = with_steps(without_formula(spec, columns, []))
    loss = next((variant.model.loss for _, variant in expand_grid(spec) if variant.model.loss), None)
    # A count over an exposure is a count, though it be 0 or 1 in every row.
    loss = loss or ("poisson" if spec.exposure else None)
    target, notices = find_target(spec.target, spec.task, loss, columns, derived.profiles)
    split = settle_split(spec.split, columns)
    inference = settle_clusters(spec.inference, columns)
    offset = whole_offset(spec, columns)
    offset_name = offset.text if offset else None
    spec = changed(
        spec,
        target=target.text,
        task=target.task,
        exclude=[find_column(name, columns, "exclude") for name in spec.exclude],
        monotone={find_column(name, columns, "monotone"): direction for name, direction in spec.monotone.items()},
        split=split,
        inference=inference,
        cv=settle_cv(spec.cv, natural_folds(split, inference, target), target, columns),
        **{role: _numeric_column(getattr(spec, role), columns, role) for role in ("weight", "offset", "exposure")},
    )
    formula = None if as_written.formula is None else expand_formula(as_written.formula, columns)
    notices += formula.notices if formula else []
    added_terms = []
    if (formula and formula.has_dot) or (spec.features is None and "features" not in spec.tune.grid):
        in_formula = formula.named if formula else set()
        roles = inputs_behind(filter(None, [target.column, spec.weight, offset_name]), derived.expressions)
        roles += _already_terms(spec, columns, in_formula)
        named = in_formula | _inside_extra_features(spec, columns, derived.expressions)
        features, skipped = _default_features(spec, derived.table, roles, named)
        spec = changed(spec, features=without_formula(as_written, columns, features).features if formula else features)
        notices += skipped
        added_terms = [text for text in features if text not in columns or columns[text].type == "datetime"]
    spec = _with_extra_features(spec, columns, derived.expressions)

    def expand(request: TrainingSpec) -> list[Candidate]:
        return [make_candidate(*point, target, columns, derived, max_terms) for point in expand_grid(request)]

    if is_automatic(spec):
        n_labelled = derived.table.n_rows - target.profile.n_missing
        candidates = candidates_of_options(spec, target, n_labelled, added_terms, expand)
    else:
        candidates = expand(spec)
    if as_written.cv.type == "auto" and as_written.cv.column is None:
        by_default = default_folds(spec, target, candidates, profiles)
        spec = changed(spec, cv=settle_cv(as_written.cv, by_default, target, columns))
    _check_class_settings(spec, target)
    check_scorecard(spec, candidates, derived.expressions)
    metric = settle_metric(spec.tune.metric, [candidate.spec for candidate in candidates], target.n_classes)
    notices += [*derived.notices, *ignored_fields(spec, candidates, profiles, metric, target.n_classes)]
    return Plan(
        spec, target, metric, n_rows, profiles, derived.expressions, offset_name, derived.kept, candidates, notices
    )


def _already_terms(spec: TrainingSpec, columns: Profiles, in_formula: set[str]) -> list[str]:
    """The columns for which the request has terms of its own, in place of the default ones."""
    products = [parse_term(text, columns) for text in spec.extra_features]
    # As in random(shop), which stands for the column itself.
    names = [first.column for first, *others in products if first.kind and not first.function and not others]
    if in_formula and is_automatic(spec):
        # A date or a text that the formula names, or takes away, gets no other terms from `.`.
        names += [name for name in in_formula & columns.keys() if columns[name].type in ("datetime", "text")]
    return names


def _inside_extra_features(spec: TrainingSpec, columns: Profiles, expressions: Expressions) -> set[str]:
    used = [atom.column for text in spec.extra_features for atom in parse_term(text, columns)]
    return set(inputs_behind(used, expressions))


def _with_extra_features(spec: TrainingSpec, columns: Profiles, expressions: Expressions) -> TrainingSpec:
    """An excluded column may be inside an extra feature. It then leaves `exclude`, so that the stored spec holds."""
    if not spec.extra_features:
        return spec
    if "features" in spec.tune.grid:
        raise clash("extra_features", "The grid gives the features. List these in each of its entries")
    features = list(dict.fromkeys([*(spec.features or ()), *spec.extra_features]))
    inside = _inside_extra_features(spec, columns, expressions) - {match_column(text, columns) for text in features}
    exclude = [name for name in spec.exclude if name not in inside]
    return changed(spec, features=features, extra_features=[], exclude=exclude)


def _numeric_column(text: str | None, columns: Profiles, field: str) -> str | None:
    if text is None:
        return None
    expression = parse(text, columns, field)
    if expression.kind != "number":
        kind = columns[expression.text].type if expression.text in columns else f"of the kind {expression.kind!r}"
        raise Invalid("invalid_value", f"The {field} {expression.text!r} must be numeric; it is {kind}.", field=field)
    return expression.text


def _default_features(
    spec: TrainingSpec, table: TableProfile, roles: list[str], named: set[str]
) -> tuple[list[str], list[Notice]]:
    """`named` are those that a formula or an extra feature names itself, of which no warning need speak."""
    split = spec.split or SplitSpec()
    automatic = is_automatic(spec)
    others = set(filter(None, [spec.cv.column, split.time, split.group, split.column]))
    if automatic:
        # A date that orders the rows still has its trend and its seasons.
        others -= {column.name for column in table.columns if column.type == "datetime"} & {time_order(spec)}
    names = [*(column.name for column in table.columns), *named]
    categorical = {find_column(name, names, "preprocess.categorical") for name in spec.preprocess.categorical}
    taken = {*roles, *others, *spec.inference.clusters, *spec.exclude}
    alone = bool(spec.preprocess.degree) and not (spec.features or spec.extra_features)
    features, skipped = default_features(table, taken, categorical, alone=alone, automatic=automatic)
    if alone and not features:
        reasons = "".join(f" {notice.message}" for notice in skipped[:5])
        raise Invalid(
            "no_features",
            f"No column is left to predict {spec.target!r} from.{reasons} For a constant, set `features` to [].",
            field="features",
        )
    return features, [notice for notice in skipped if notice.columns or notice.column not in named]


def _check_class_settings(spec: TrainingSpec, target: Target) -> None:
    if target.n_classes == 2:
        return
    this = "this is a regression" if target.n_classes is None else f"there are {target.n_classes}"
    given = {
        "positive_class": spec.positive_class is not None,
        "threshold": spec.threshold != 0.5,
        "scorecard": spec.scorecard is not None,
    }
    for field, is_given in given.items():
        if is_given:
            raise clash(field, f"`{field}` needs two classes, and {this}")
