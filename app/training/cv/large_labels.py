"""Rulings for `fixed()` and `random()`, above all which of them a large label gets by default."""

from dataclasses import replace

from app.errors import Notice, Severity
from app.features.kinds.levels import LevelTerm
from app.spec.training import CvSpec
from app.training.candidate import Candidate, changed
from app.training.cv.experiment import Rows, term_to_share_out
from app.training.data.designs import read_designs
from app.training.data.folds import FINAL, make_scheme
from app.training.lambdas import UNPENALISED
from app.training.models.levels.terms import level_terms
from app.training.models.linear.with_levels import LinearLevelsFitter
from app.training.models.losses import loss_for
from app.training.plan.plan import Plan

_SHRUNK = "which shrinks the effects of rare levels towards the average. To leave them unshrunk, write fixed() instead"
_ABSORBED = "which gives each level an effect of its own. To shrink the effects of rare levels, write random() instead"
_WOULD_MISLEAD = (
    "since its levels go with another input, whose coefficient shrinking them would bias (Hausman's test). "
    "If only predictions matter, write random() instead"
)
_MISLEADS = (
    "since the target never varies in most of them. But they go with another input, whose coefficient is therefore "
    "biased (Hausman's test). To measure that, write fixed() instead"
)


def rule_on_large_labels(plan: Plan, rows: Rows) -> Plan:
    plan = replace(plan, candidates=list(map(_searching_coarsely, plan.candidates)))
    if not any(candidate.large_labels for candidate in plan.candidates):
        return plan
    ruled = []
    notices: list[Notice] = []
    for candidate in plan.candidates:
        misleading = _misleading(candidate, rows)
        absorbed = {term: replace(term, kind="fixed") for term, can_absorb in misleading.items() if can_absorb}
        compact = [
            absorbed.get(term, term) if isinstance(term, LevelTerm) else term for term in candidate.layout.compact
        ]
        ruled.append(replace(candidate, layout=replace(candidate.layout, compact=compact)))
        for term in _defaults(candidate).values():
            notices.append(_notice(absorbed.get(term, term), plan, misleads=term in misleading))
    request = plan.request
    written, *others = ({text: term.name for text, term in _defaults(each).items()} for each in ruled)
    # Where the candidates of a grid differ, the stored spec leaves it to the same ruling again.
    if "features" not in request.tune.grid and all(other == written for other in others):
        request = changed(request, features=[written.get(text, text) for text in request.features or ()])
    return replace(plan, request=request, candidates=ruled, rulings=[*plan.rulings, *notices])


def note_known_levels(plan: Plan, rows: Rows) -> Plan:
    finest = term_to_share_out(plan, plan.request.cv)
    if finest is None:
        return plan
    column = finest.variables[0].column
    message = (
        f"`metrics.cv` is for new rows of levels that {finest.name} knows, since each level's rows are shared out "
        f"among the folds. To score new levels, set `cv.type` to 'group' and `cv.column` to {column!r}."
    )
    notice = Notice(code="known_levels", message=message, column=column)
    return replace(plan, rulings=[*plan.rulings, notice])


def _searching_coarsely(candidate: Candidate) -> Candidate:
    """Beside levels each lambda of a path takes several passes of its own, unless the loss is squared."""
    spec = candidate.spec
    penalty = spec.penalty
    has_path = penalty.type not in ("auto", "none") and not penalty.has_lambda
    if not has_path or penalty.search or not level_terms(candidate.layout) or spec.model.loss == "squared":
        return candidate
    return replace(candidate, spec=replace(spec, penalty=changed(penalty, search="coarse")))


def _defaults(candidate: Candidate) -> dict[str, LevelTerm]:
    """The terms that the default has made, by the entry of `features` that each replaces."""
    of_column = {term.variables[0].name: term for term in level_terms(candidate.layout) if len(term.variables) == 1}
    return {text: of_column[column] for text, column in candidate.large_labels.items()}


def _misleading(candidate: Candidate, rows: Rows) -> dict[LevelTerm, bool]:
    """Beyond two classes nearly every level lacks some class, whose fixed effect there would be infinite."""
    spec = candidate.spec
    shrunk = [term for term in _defaults(candidate).values() if term.is_random]
    n_classes = rows.observed.n_classes
    if not shrunk or spec.model.type != "linear" or not candidate.layout.terms or n_classes not in (None, 2):
        return {}
    scheme = make_scheme(CvSpec(type="none"), spec.seed, rows.observed, rows.split, rows.source, nested=False)
    [shared] = read_designs(candidate, next(scheme.rounds([FINAL])), rows.observed, rows.source)
    fitter = LinearLevelsFitter(shared, rows.observed, UNPENALISED, loss_for(spec.model, n_classes))
    return fitter.misleading(shrunk)


def _notice(term: LevelTerm, plan: Plan, *, misleads: bool) -> Notice:
    severity: Severity = "note"
    if term.is_random and misleads:
        why, severity = _MISLEADS, "warning"
    elif term.is_random:
        why = _SHRUNK
    else:
        why = _WOULD_MISLEAD if misleads else _ABSORBED
    column = term.variables[0].column
    message = f"{column!r} has {plan.profiles[column].n_unique:,} levels, and became {term.name}, {why}."
    return Notice(code="many_levels", severity=severity, message=message, column=column)
