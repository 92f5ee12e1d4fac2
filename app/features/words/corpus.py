"""A column of text, split once for all folds. Nothing here depends on which rows a fit trains on."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.sparse import csr_array

from app.compute.arrays import Ints
from app.features.frame import Labels
from app.features.words.tokens import pieces_of, words_in


@dataclass(frozen=True)
class Corpus:
    """Each matrix holds 1 where its row has its column, however often."""

    text_of_row: Ints
    """Among the column's distinct texts. The last is the empty one, for missing values."""
    words: list[str]
    pairs: Ints
    """(pairs, 2): two words that follow each other."""
    pieces: list[str]
    words_of_text: csr_array
    pairs_of_text: csr_array
    pieces_of_word: csr_array

    @classmethod
    def of(cls, column: Labels) -> "Corpus":
        texts = [*map(str, column.levels), ""]
        words, word_codes, text_starts = _numbered(map(words_in, texts))
        pieces, piece_codes, word_starts = _numbered(map(pieces_of, words))
        pairs, pairs_of_text = _pairs(word_codes, text_starts, len(words))
        return cls(
            np.where(column.codes < 0, len(texts) - 1, column.codes),
            words,
            pairs,
            pieces,
            _presence(word_codes, text_starts, len(words)),
            pairs_of_text,
            _presence(piece_codes, word_starts, len(pieces)),
        )


def _numbered(lists: Iterable[list[str]]) -> tuple[list[str], Ints, Ints]:
    """The distinct strings, the place of each listed one among them, and where each list starts."""
    places: dict[str, int] = defaultdict(count().__next__)
    codes = array("i")
    starts = [0]
    for strings in lists:
        codes.extend(map(places.__getitem__, strings))
        starts.append(len(codes))
    return list(places), np.asarray(codes), np.array(starts, np.int32)


def _pairs(codes: Ints, starts: Ints, n_words: int) -> tuple[Ints, csr_array]:
    lengths = np.diff(starts)
    has_next = np.ones(len(codes), bool)
    has_next[starts[1:][lengths > 0] - 1] = False
    keys = codes[has_next].astype(np.int64) * n_words + np.roll(codes, -1)[has_next]
    distinct, pair_codes = np.unique(keys, return_inverse=True)
    pair_starts = np.append(0, np.cumsum(np.maximum(lengths - 1, 0)))
    return np.column_stack(np.divmod(distinct, n_words)), _presence(pair_codes, pair_starts, len(distinct))


def _presence(codes: Ints, starts: Ints, width: int) -> csr_array:
    shape = len(starts) - 1, width
    # Booleans stay at 1 when duplicates are summed.
    matrix = csr_array((np.ones(len(codes), bool), codes.astype(np.int32), starts.astype(np.int32)), shape)
    matrix.sum_duplicates()
    return matrix
