"""`words(column)`: text as its words, their pairs and their pieces. A fitter of its own fits it, beside the design."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field

from app.compute.arrays import Bools, Floats, Ints
from app.errors import Invalid
from app.features.encoding import Variable
from app.features.frame import Frame, Labels
from app.features.kinds.compact import CompactTerm, PlannedTerm
from app.features.kinds.kind import TrainingTable
from app.features.variables import labels_of
from app.features.words.corpus import Corpus
from app.features.words.tokens import is_recognised, pair_name, pieces_of, words_in
from app.features.words.vocabulary import LEAST_SIZE, MAX_FEATURES, Vocabulary
from app.spec.base import Label
from app.spec.columns import Profiles
from app.spec.effects import EffectItem
from app.tables.columns.words import LABEL_TYPES


class Words(CompactTerm):
    """A text's effect is the sum of its features' `coefficients`, over √(LEAST_SIZE + the sum of their `sizes`).

    The features are `words`, then `pairs`, then `pieces`. That root is 1 for a text of typical length. A word's numbers
    include those of its pieces, so pieces are looked up only for other words.
    """

    kind: str = "words"
    words: list[str] = Field([], max_length=MAX_FEATURES)
    pairs: list[tuple[int, int]] = Field([], max_length=MAX_FEATURES)
    """Places in `words`."""
    pieces: list[str] = Field([], max_length=MAX_FEATURES)
    coefficients: list[list[float]]
    """For each output."""
    sizes: list[float] = []
    shares: list[float] = []
    """Of the training rows that have each word, then each pair."""
    importance: list[float]
    spread: float = Field(0.0, ge=0)
    """The standard deviation of the training texts' held-out effects."""
    averages: list[float] = []
    """For each output, the mean of the training texts' effects."""

    @property
    def average_contributions(self) -> list[float]:
        return self.averages

    @property
    def texts(self) -> list[Variable]:
        return self.variables

    @property
    def is_empty(self) -> bool:
        return not self.sizes

    def prepare(self) -> None:
        _ = self._lexicon

    def effects(self, frame: Frame) -> Floats:
        texts = self._cells(frame)
        # The last is for missing values.
        effects = np.zeros((len(self.coefficients), len(texts.levels) + 1))
        for code in set(texts.codes.tolist()) - {-1}:
            features = [feature for _, own in self._lexicon.read(str(texts.levels[code])) for feature in own]
            totals = self._lexicon.table.take(features, axis=0).sum(axis=0)
            effects[:, code] = totals[1:] / math.sqrt(LEAST_SIZE + totals[0])
        return effects[:, texts.codes]

    def variances(self, frame: Frame, *, of_known: bool) -> Floats:
        """Text that is empty, or has no known word, might have said anything."""
        return np.where(self.effects(frame).any(axis=0), 0.0, self.spread**2)

    def details(self, frame: Frame, outputs: Ints) -> dict[str, list[list[Any]]]:
        texts = self._cells(frame)
        rows = zip(texts.codes.tolist(), outputs.tolist(), strict=True)
        return {"words": [[] if code < 0 else self._by_word(str(texts.levels[code]), output) for code, output in rows]}

    def effect_items(self, classes: list[Label] | None, page: slice) -> list[EffectItem]:
        items = []
        for output, coefficients in enumerate(self.coefficients):
            shown = _strongest_each_way(np.array(coefficients[: len(self.shares)]))[page].tolist()
            item = EffectItem(
                term=self.name,
                axes=[self.name],
                inputs=[self.variables[0].column],
                importance=self.importance[output],
                edf=None,
                class_=classes[output] if classes and len(self.coefficients) > 1 else None,
                types=["text"],
                n_values=len(self.shares),
                values=[self._name_of(feature) for feature in shown],
                effect=[coefficients[feature] for feature in shown],
                share=[self.shares[feature] for feature in shown],
            )
            items.append(item)
        return items

    def check(self, n_outputs: int) -> None:
        n_named = len(self.words) + len(self.pairs)
        lengths = {len(row) for row in [*self.coefficients, self.sizes]}
        counts = {len(self.coefficients), len(self.importance), len(self.averages) or n_outputs}
        if len(self.variables) != 1 or counts != {n_outputs}:
            raise ValueError(f"words need one column and {n_outputs} output(s)")
        if lengths != {n_named + len(self.pieces)} or len(self.shares) != n_named:
            raise ValueError("words need a coefficient and a size for each feature, and a share for each word and pair")
        if not all(0 <= word < len(self.words) for pair in self.pairs for word in pair):
            raise ValueError("a pair names an unknown word")
        if min(self.sizes, default=0) < 0:
            raise ValueError("no word may have a negative size")

    @cached_property
    def _lexicon(self) -> "_Lexicon":
        return _Lexicon(self)

    def _cells(self, frame: Frame) -> Labels:
        [variable] = self.variables
        return labels_of(variable, frame[variable.column])

    def _name_of(self, feature: int) -> str:
        if feature < len(self.words):
            return self.words[feature]
        first, second = self.pairs[feature - len(self.words)]
        return pair_name(self.words[first], self.words[second])

    def _by_word(self, text: str, output: int) -> list[dict[str, Any]]:
        """Strongest first. Each word of a pair gets half of it."""
        sums: dict[str, float] = defaultdict(float)
        size = LEAST_SIZE
        for words, features in self._lexicon.read(text):
            size += sum(self.sizes[feature] for feature in features)
            total = sum(self.coefficients[output][feature] for feature in features)
            for word in words:
                sums[word] += total / len(words)
        ranked = sorted(sums, key=lambda word: -abs(sums[word]))
        column = self.variables[0].column
        return [{"input": column, "word": word, "contribution": sums[word] / math.sqrt(size)} for word in ranked]


class _Lexicon:
    """A stored term, arranged for looking up."""

    def __init__(self, term: Words) -> None:
        words = term.words
        named = [*((word,) for word in words), *((words[first], words[second]) for first, second in term.pairs)]
        self._named = {name: feature for feature, name in enumerate(named)}
        self._pieces = {piece: feature for feature, piece in enumerate(term.pieces, len(named))}
        self.table = np.column_stack([term.sizes, *term.coefficients])
        """A row for each feature: its size, then its coefficients."""

    def read(self, text: str) -> list[tuple[tuple[str, ...], list[int]]]:
        """Each distinct word and pair that counts, with its features."""
        words = words_in(text)
        singles = [(word,) for word in words]
        found = []
        for name in dict.fromkeys([*singles, *pairwise(words)]):
            if (feature := self._named.get(name)) is not None:
                found.append((name, [feature]))
            elif len(name) == 1:
                pieces = pieces_of(name[0])
                known = [self._pieces[piece] for piece in pieces if piece in self._pieces]
                if is_recognised(len(known), len(pieces)):
                    found.append((name, known))
        return found


def _strongest_each_way(effects: Floats) -> Ints:
    """The strongest that raises and the strongest that lowers, then the second of each, and so on."""
    by_size = np.argsort(-np.abs(effects), kind="stable")
    raises = effects[by_size] > 0
    rank_in_its_way = np.where(raises, np.cumsum(raises), np.cumsum(~raises))
    return by_size[np.argsort(rank_in_its_way, kind="stable")]


@dataclass(frozen=True)
class PlannedWords(PlannedTerm):
    stored_form = Words
    models = ("linear", "additive")

    def check(self, profiles: Profiles) -> None:
        variable, *others = self.variables
        if others or variable.part or profiles[variable.column].type not in LABEL_TYPES:
            detail = f"{self.name!r} needs one column of text. If this is one, read it again with `types`."
            raise Invalid("invalid_term", detail, field="features")

    def learn(self, table: TrainingTable, trains: Sequence[Bools]) -> Sequence[Corpus]:
        """The texts are only split here. Each fit learns its vocabulary in its turn, so one is held at a time."""
        [variable] = self.variables
        return [Corpus.of(labels_of(variable, table.source.column(variable.column)))] * len(trains)

    def empty(self, n_outputs: int) -> Words:
        zeros = [0.0] * n_outputs
        return Words(variables=list(self.variables), means=zeros, coefficients=[[]] * n_outputs, importance=zeros)

    def fitted(
        self, vocabulary: Vocabulary, unscaled: Floats, effects: Floats, weights: Floats, spread: float
    ) -> Words:
        """`effects` are those of the training rows, as (outputs, n)."""
        corpus = vocabulary.corpus
        averages = np.average(effects, axis=1, weights=weights)
        return Words(
            variables=list(self.variables),
            # Its effects are measured from empty text, so that a text's words account for all of its effect.
            means=[0.0] * len(unscaled),
            words=[corpus.words[word] for word in vocabulary.words.tolist()],
            pairs=np.searchsorted(vocabulary.words, corpus.pairs[vocabulary.pairs]).tolist(),
            pieces=[corpus.pieces[piece] for piece in vocabulary.pieces.tolist()],
            coefficients=vocabulary.with_pieces(unscaled).tolist(),
            sizes=vocabulary.with_pieces(vocabulary.sizes[None])[0].tolist(),
            shares=vocabulary.shares[: len(vocabulary.words) + len(vocabulary.pairs)].round(8).tolist(),
            importance=np.average(np.abs(effects - averages[:, None]), axis=1, weights=weights).tolist(),
            averages=averages.tolist(),
            spread=spread,
        )
