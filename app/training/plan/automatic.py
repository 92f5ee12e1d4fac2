"""`model: auto` as a plan: the options that it expands into, from the simplest.

Each option is an ordinary request. `cv/options.py` chooses among them.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from app.errors import Invalid
from app.spec.training import TrainingSpec
from app.training.candidate import Candidate, Option, changed
from app.training.data.target import Target
from app.training.plan.grid import expand_grid

_LEAST_ROWS = 20
"""With fewer, held-out rows cannot tell models apart."""
_ROWS_A_CURVE = 2
_LARGEST_COUNTS_START = 10
"""Whole numbers that never come as low as this, such as prices, are amounts."""
_ADDITIVE_FIELDS = ("monotone", "model.pairs", "model.shape")
_LINEAR_FIELDS = (
    "penalty",
    "solver",
    "model.intercept",
    "preprocess.degree",
    "preprocess.interactions",
    "preprocess.reference",
    "inference.covariance",
    "inference.cluster",
    "inference.dispersion",
)

Expand = Callable[[TrainingSpec], list[Candidate]]


def is_automatic(spec: TrainingSpec) -> bool:
    """A grid of kinds takes its place."""
    kinds = {variant.model.type for _, variant in expand_grid(spec)}
    if "auto" in kinds and kinds != {spec.model.type}:
        detail = "A grid of kinds cannot hold 'auto'. List the kinds themselves."
        raise Invalid("invalid_grid", detail, field="tune.grid")
    return "auto" in kinds


def candidates_of_options(
    spec: TrainingSpec, target: Target, n_rows: int, added_terms: list[str], expand: Expand
) -> list[Candidate]:
    """`expand` gives a request's candidates, or raises. `n_rows` counts those that have a target."""

    def of_option(title: str, sole: str | None = None, **params: str) -> list[Candidate]:
        request = _with_choices(spec, **params)
        option = Option(title, request, added_terms, sole)
        paths = {"kind": "model.type", "loss": "model.loss", "penalty": "penalty.type"}
        named = {} if sole else {paths[name]: value for name, value in params.items()}
        return [replace(each, option=option, params=named | each.params) for each in expand(request)]

    if field := next(_given(spec, _ADDITIVE_FIELDS), None):
        return of_option("an additive model", f"a linear one does not take `{field}`", kind="additive")

    linear = of_option("a linear model", kind="linear")
    layout = linear[0].layout
    field = next(_given(spec, _LINEAR_FIELDS), None)
    why_linear = f"an additive one does not take {f'`{field}`' if field else 'this request'}"
    if not field and not layout.terms:
        why_linear = "no input could have a curve"
    rivals = []
    if n_rows < _LEAST_ROWS:
        why_linear = f"{n_rows} rows are too few to compare models on"
    else:
        # An option that cannot take the request, as an additive model cannot take products, is simply not tried.
        if loss := _loss_with_log_link(spec, target):
            with suppress(Invalid):
                rivals += of_option(f"a linear model with a log link (the {loss} loss)", kind="linear", loss=loss)
        with suppress(Invalid):
            if not field and n_rows < _ROWS_A_CURVE * len(layout.terms):
                # Curves cannot be told from noise here, but that only a few inputs matter can.
                rivals += of_option("a linear model with the lasso", kind="linear", penalty="lasso")
            elif not field and layout.terms:
                rivals += of_option("an additive model", kind="additive")
    return [*linear, *rivals] if rivals else of_option("a linear model", why_linear, kind="linear")


def _with_choices(spec: TrainingSpec, kind: str, loss: str | None = None, penalty: str | None = None) -> TrainingSpec:
    spec = changed(spec, model=changed(spec.model, type=kind, loss=loss or spec.model.loss))
    if loss == "poisson":
        # Nobody has said that the target varies as little as this loss assumes.
        spec = changed(spec, inference=changed(spec.inference, dispersion=spec.inference.dispersion or "auto"))
    if penalty:
        spec = changed(spec, penalty=changed(spec.penalty, type=penalty, search="coarse"))
    return spec


def _given(spec: TrainingSpec, paths: tuple[str, ...]) -> Iterator[str]:
    """Those that the request sets, or that its grid varies."""
    fields = spec.model_dump(exclude_defaults=True)
    for path in paths:
        section, _, name = path.partition(".")
        is_set = name in fields.get(section, {}) if name else section in fields
        if is_set or any(f"{varied}.".startswith(f"{path}.") for varied in spec.tune.grid):
            yield path


def _loss_with_log_link(spec: TrainingSpec, target: Target) -> str | None:
    """For a count or an amount, where the request leaves the link open. An offset is on the scale of some link."""
    profile = target.profile
    is_open = not any(variant.model.loss for _, variant in expand_grid(spec)) and not (spec.offset or spec.exposure)
    if not is_open or target.task != "regression" or target.log or profile.type != "numeric" or profile.n_unique < 3:
        return None
    least = float(profile.min or 0)
    if least < 0:
        return None
    if profile.whole and least <= _LARGEST_COUNTS_START:
        return "poisson"
    return "gamma" if least > 0 else "tweedie"
