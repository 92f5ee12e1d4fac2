"""The default for a label of many levels, which is to give it `fixed()` or `random()` and to pool nothing."""

from collections.abc import Sequence

from app.features.terms import parse_term
from app.spec.columns import Profiles
from app.spec.training import CvType, InferenceSpec, TrainingSpec
from app.training.candidate import MANY_LEVELS, Candidate, SettledSpec
from app.training.data.target import Target
from app.training.models.levels.terms import level_terms
from app.training.plan.resampling import natural_folds


def large_labels(features: Sequence[str], spec: SettledSpec, columns: Profiles, profiles: Profiles) -> dict[str, str]:
    """The entries of `features` that the default rewrites, each with its column. `columns` are the table's own."""
    if spec.preprocess.max_levels is not None or spec.penalty.type not in ("auto", "none"):
        return {}
    products = {text: parse_term(text, columns) for text in features}
    alone = {text: product[0] for text, product in products.items() if len(product) == 1}
    # A label stays as it is if the spec has a use for its columns, or if another term has its levels.
    taken = {*spec.preprocess.reference, *spec.monotone, *(atom.column for atom in alone.values() if atom.kind)}
    found = {}
    for text, atom in alone.items():
        profile = profiles[atom.column]
        is_label = profile.type in ("categorical", "text") or atom.column in spec.preprocess.categorical
        if atom.kind or atom.function or atom.power > 1 or not is_label or profile.n_unique <= MANY_LEVELS:
            continue
        root = atom.expression and atom.expression.root
        is_factor = root and root.operation == "C" and root.arguments[0].operation == "column"
        column = str(root.arguments[0].value) if root and is_factor else atom.column
        if taken.isdisjoint([atom.column, column]):
            found[text] = column
            taken.add(column)
    return found


def with_levels(column: str, spec: SettledSpec) -> str:
    """Its new entry. Under `penalty: auto`, `random` may yet become `fixed`, once the rows have been seen."""
    unshrunk = spec.penalty.type == "none" or column in spec.inference.clusters
    return f"{'fixed' if spec.model.type == 'linear' and unshrunk else 'random'}({column})"


def default_folds(
    spec: TrainingSpec, target: Target, candidates: Sequence[Candidate], profiles: Profiles
) -> tuple[CvType, str | None]:
    """The natural ones, unless those hold out whole groups that the model has effects for, or may have within them."""
    cv_type, column = natural_folds(spec.split, spec.inference, target)
    if cv_type != "group" or column is None:
        return cv_type, column
    terms = (term for candidate in candidates for term in level_terms(candidate.layout))
    if any(term.most_levels(profiles) >= profiles[column].n_unique for term in terms):
        return natural_folds(None, InferenceSpec(), target)
    return cv_type, column
