"""What a spec with `words()` may say, and the memory that they take. Light to import."""

from statistics import fmean

from app.features.kinds.words import PlannedWords
from app.features.layout import Layout
from app.scoring.predictors.base import count_outputs
from app.spec.columns import Profiles
from app.training.candidate import SettledSpec, clash

_BYTES_A_CHARACTER = 20
_BYTES_A_SCORE = 700
"""The inner folds' fits, and the steps that two of them remember."""


def word_terms(layout: Layout) -> list[PlannedWords]:
    return [term for term in layout.compact if isinstance(term, PlannedWords)]


def check_words(spec: SettledSpec, n_classes: int | None) -> None:
    if spec.loss and not spec.loss.smooth:
        smooth = "'logistic'" if n_classes else "'huber'"
        raise clash("model.loss", f"words() needs a smooth loss, such as {smooth}")
    if n_classes not in (None, 2) and spec.model.multiclass == "one_vs_rest":
        raise clash("model.multiclass", "Beyond two classes, words() needs the logistic loss in its multinomial form")


def words_memory(layout: Layout, profiles: Profiles, n_rows: int, n_classes: int | None) -> int:
    """In bytes, from measured peaks. A column's commonest texts stand for the length of the rest."""
    columns = [profiles[term.variables[0].column] for term in word_terms(layout)]
    if not columns:
        return 0
    lengths = [fmean([len(str(each.level)) for each in column.top_levels or ()] or [0]) for column in columns]
    return round(n_rows * (_BYTES_A_CHARACTER * sum(lengths) + _BYTES_A_SCORE * count_outputs(n_classes)))
