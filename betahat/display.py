"""Lines, tables and folds, drawn as text or as HTML."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Literal

Style = Literal["plain", "title", "warning", "quiet"]
_ANSI = {"plain": "0", "title": "1", "warning": "33", "quiet": "2"}
_CSS = {"plain": "", "title": "font-weight: bold", "warning": "color: #b45309", "quiet": "opacity: 0.7"}


def printable(text: str) -> str:
    """A column's name may hold an escape sequence, which is shown rather than obeyed."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


@dataclass
class Line:
    words: str
    style: Style = "plain"

    def as_text(self, coloured: bool) -> str:
        text = printable(self.words)
        return f"\x1b[{_ANSI[self.style]}m{text}\x1b[0m" if coloured else text

    def as_html(self) -> str:
        return f'<div style="{_CSS[self.style]}">{_escaped(self.words)}</div>'


@dataclass
class Grid:
    rows: list[list[str]]
    """The first has the titles."""
    n_words: int
    """This many columns are set to the left, and the figures after them to the right."""

    def as_text(self, coloured: bool) -> str:
        rows = [list(map(printable, row)) for row in self.rows]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            cells = []
            for place, cell in enumerate(row):
                padding = " " * (widths[place] - _width(cell))
                cells.append(cell + padding if place < self.n_words else padding + cell)
            lines.append("   ".join(cells).rstrip())
        rule = "─" * (sum(widths) + 3 * (len(widths) - 1))
        return "\n".join(["", Line(lines[0], "title").as_text(coloured), rule, *lines[1:]])

    def as_html(self) -> str:
        lines = []
        for number, row in enumerate(self.rows):
            tag = "td" if number else "th"
            sides = ["left"] * self.n_words + ["right"] * (len(row) - self.n_words)
            cells = zip(row, sides, strict=True)
            lines.append("".join(f'<{tag} style="text-align: {side}">{_escaped(cell)}</{tag}>' for cell, side in cells))
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


@dataclass
class Fold:
    """A page opens it to show `full`. Text cannot, and shows `brief`."""

    title: str
    brief: list[str]
    full: list[str]

    def as_text(self, coloured: bool) -> str:
        lines = [f"{self.title}:", *(f"  {line}" for line in self.brief)]
        return "\n".join(Line(line, "quiet").as_text(coloured) for line in lines)

    def as_html(self) -> str:
        items = "".join(f"<li>{_escaped(line)}</li>" for line in self.full)
        return f"<details><summary>{_escaped(self.title)}</summary><ul>{items}</ul></details>"


Block = Line | Grid | Fold


def as_text(blocks: Iterable[Block], *, coloured: bool = False) -> str:
    return "\n".join(block.as_text(coloured) for block in blocks)


def as_html(blocks: Iterable[Block]) -> str:
    # Jupyter would otherwise typeset what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(block.as_html() for block in blocks)}</div>'


def _escaped(text: str) -> str:
    return escape(printable(text))


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two and an accent none."""
    letters = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)
