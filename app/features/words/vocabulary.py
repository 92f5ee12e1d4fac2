"""What one fit learns of a column of text, and the columns that it makes of it: TF-IDF of words, pairs and pieces.

A text has some 20 pieces for each word. So its row is never formed: a row lists words and pairs, and a second matrix
says what each of those is made of. For the same reason a row's squared length is taken as the sum of its entries',
as if no two words shared a piece.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import block_array, csr_array, eye_array, hstack

from app.compute.arrays import Bools, Floats, Ints
from app.features.words.corpus import Corpus
from app.features.words.tokens import is_recognised

MAX_FEATURES = 100_000
"""Of each sort: words, pairs and pieces."""
MAX_COEFFICIENTS = 1_000_000
"""Of each sort, over all outputs."""
LEAST_SIZE = 0.2
"""Added to every text's squared length, whose mean is then 1. Without it, a lone word would weigh as a whole text."""
_LEAST_ROWS = 2
# Numbers are rounded before any row is scored, so that the stored model is short and is still the one that was judged.
_COEFFICIENT_DIGITS = 6
_SIZE_DECIMALS = 9
_SUM_DIGITS = 12
"""Drops only the error of adding rounded numbers."""
_WHOLE_TO_PIECE = 2.0
"""How much more a word or a pair weighs than one of a word's many pieces."""


@dataclass(frozen=True)
class Vocabulary:
    """Features are its words, then its pairs, then its pieces. Entries are all the corpus's words, then its pairs."""

    corpus: Corpus
    words: Ints
    """Places in the corpus, as are the next two."""
    pairs: Ints
    pieces: Ints
    shares: Floats
    """(features,): of the training rows that have each."""
    sizes: Floats
    """(features,): the square of each one's value in a text of typical length."""
    features_of_entry: csr_array
    entries_of_text: csr_array
    """Each row is divided by its length."""

    @classmethod
    def learn(cls, corpus: Corpus, rows: Ints, n_outputs: int) -> "Vocabulary":
        most = min(MAX_FEATURES, MAX_COEFFICIENTS // n_outputs)
        copies = np.bincount(corpus.text_of_row[rows], minlength=corpus.words_of_text.shape[0]).astype(float)
        word_counts = copies @ corpus.words_of_text
        words = _commonest(word_counts, most)
        is_word = np.isin(np.arange(len(corpus.words)), words)
        pair_counts = (copies @ corpus.pairs_of_text) * is_word[corpus.pairs].all(axis=1)
        pairs = _commonest(pair_counts, most)
        # A row counts once for each of its words that has the piece, which saves forming rows × pieces.
        piece_counts = np.minimum(word_counts @ corpus.pieces_of_word, len(rows))
        pieces = _commonest(piece_counts, most)

        counts = np.concatenate([word_counts[words], pair_counts[pairs], piece_counts[pieces]])
        weights = 1 + np.log((1 + len(rows)) / (1 + counts))
        weights[: len(words) + len(pairs)] *= _WHOLE_TO_PIECE
        features_of_entry = _features_of_entry(corpus, is_word, len(pairs), pieces)
        entries_of_text = hstack([corpus.words_of_text, corpus.pairs_of_text[:, pairs]], format="csr", dtype=float)

        mean_size = copies @ (entries_of_text @ (features_of_entry @ weights**2)) / len(rows)
        sizes = np.round(weights**2 * (1 - LEAST_SIZE) / (mean_size or 1), _SIZE_DECIMALS)
        lengths = np.sqrt(LEAST_SIZE + entries_of_text @ (features_of_entry @ sizes))
        entries_of_text.data /= np.repeat(lengths, np.diff(entries_of_text.indptr))
        return cls(corpus, words, pairs, pieces, counts / len(rows), sizes, features_of_entry, entries_of_text)

    def factors(self, rows: Ints) -> tuple[csr_array, csr_array]:
        """(rows, entries) and (entries, features), whose product is the term's columns."""
        entries = self.entries_of_text[self.corpus.text_of_row[rows]]
        return entries, csr_array(self.features_of_entry * np.sqrt(self.sizes))

    def unscaled(self, coefficients: Floats) -> Floats:
        """From the (outputs, features) coefficients of its columns to what each feature adds to a typical text."""
        return _shortened(coefficients * np.sqrt(self.sizes), _COEFFICIENT_DIGITS)

    def scores(self, unscaled: Floats) -> Floats:
        """(outputs, rows of the table)."""
        return (self.entries_of_text @ (self.features_of_entry @ unscaled.T)).T[:, self.corpus.text_of_row]

    def with_pieces(self, values: Floats) -> Floats:
        """Of (m, features) values, each word's then include those of its pieces."""
        totals = values.copy()
        totals[:, : len(self.words)] = _shortened((self.features_of_entry[self.words] @ values.T).T, _SUM_DIGITS)
        return totals


def _shortened(values: Floats, digits: int) -> Floats:
    """To so many digits of the largest."""
    largest = np.abs(values).max(initial=0) or 1
    return np.round(values, digits - int(np.ceil(np.log10(largest))))


def _commonest(counts: Floats, most: int) -> Ints:
    """In ascending order. What only one row has could only be learned by heart."""
    repeated = np.flatnonzero(counts >= _LEAST_ROWS)
    return np.sort(repeated[np.argsort(-counts[repeated], kind="stable")[:most]])


def _features_of_entry(corpus: Corpus, is_word: Bools, n_pairs: int, pieces: Ints) -> csr_array:
    known_pieces = corpus.pieces_of_word[:, pieces]
    is_read = is_word | is_recognised(np.diff(known_pieces.indptr), np.diff(corpus.pieces_of_word.indptr))
    itself = eye_array(len(is_word), format="csc")[:, is_word]
    matrix = block_array(
        [[itself, None, known_pieces * is_read[:, None]], [None, eye_array(n_pairs), None]], format="csr"
    )
    matrix.eliminate_zeros()
    return matrix
