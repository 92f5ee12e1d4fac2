"""From a text to its words, and from a word to its pieces. Training and serving both go through here.

Stored models hold what these functions gave, so a change to either changes their predictions.
"""

import unicodedata
from typing import Any

import regex

MAX_CHARACTERS = 100_000
"""Of one cell. The rest is not read."""
_PIECE_LENGTHS = (2, 3, 4, 5)
# Chinese and Japanese, and the scripts such as Thai that need a dictionary to break a line.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Line_Break=Complex_Context}]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_RUN_OF_LETTERS = rf"{_LETTER}[{_LETTER}\p{{M}}]{{0,39}}"
_CONTRACTION = r"'[a-z]{1,2}\b"
_ONE_CHARACTER = r"[^\s\p{C}]\p{M}{0,4}"
_WORD = regex.compile(rf"{_RUN_OF_LETTERS}(?:{_CONTRACTION})?|{_ONE_CHARACTER}", regex.VERSION1)
# Soft hyphens, joiners and an emoji's choice of style. A space without width does part words.
_UNSEEN = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]", regex.VERSION1)
_TWO_UNSPACED = regex.compile(rf"(?:{_UNSPACED}\p{{M}}*){{2,}}")


def words_in(text: str) -> list[str]:
    """In order, whatever their case or width. A sign is a word, and so is a character of a script without spaces."""
    text = text[:MAX_CHARACTERS]
    if not text.isascii():
        # The Turkish capital would otherwise keep its dot as a mark of its own.
        text = unicodedata.normalize("NFKC", _UNSEEN.sub("", text)).replace("İ", "i").replace("’", "'")
    return _WORD.findall(text.casefold())


def pieces_of(word: str) -> list[str]:
    """Its distinct runs of letters, which related and misspelt words share. A space marks either end."""
    marked = f" {word} "
    runs = [marked[start : start + length] for length in _PIECE_LENGTHS for start in range(len(marked) - length + 1)]
    return list(dict.fromkeys(runs))


def is_recognised(n_known_pieces: Any, n_pieces: Any) -> Any:
    """Whether a word outside the vocabulary is read by its pieces. Nearly any word has a few known ones by chance."""
    return 2 * n_known_pieces >= n_pieces


def pair_name(first: str, second: str) -> str:
    joined = first + second
    return joined if _TWO_UNSPACED.fullmatch(joined) else f"{first} {second}"
