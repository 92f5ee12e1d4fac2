"""A progress bar on standard error."""

import io
import sys
from typing import Any, Self

from betahat.display import printable

_BAR_WIDTH = 20
_STAGE_WIDTH = 50


class Bar:
    """One line, which is drawn over and in the end wiped."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._line = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def show(self, stage: str, share: float) -> None:
        filled = "#" * int(share * _BAR_WIDTH)
        self._draw(f"[{filled:{_BAR_WIDTH}}] {share:4.0%} {printable(stage)[:_STAGE_WIDTH]}")

    def _draw(self, line: str) -> None:
        if self._shown and line != self._line:
            print(f"\r{line:{len(self._line)}}\r", end="", file=sys.stderr, flush=True)
            self._line = line


class CountedFile(io.BufferedReader):
    """Moves a bar as it is read."""

    def __init__(self, file: Any, size: int, bar: Bar) -> None:
        super().__init__(file)
        self._size = size
        self._bar = bar

    def read(self, size: int | None = -1) -> bytes:
        content = super().read(size)
        self._bar.show("uploading", self.tell() / self._size if self._size else 0)
        return content
