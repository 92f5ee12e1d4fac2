"""A text file as blocks of whole lines in UTF-8, each line ending in a line feed."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.errors import Invalid, TooLarge
from app.spec.reading import TableLimits
from app.tables.formats.raw_table import Report, check_unpacked

BLOCK_BYTES = 2**22
_LONGEST_LINE = 2**26


class Block(NamedTuple):
    data: bytes
    line: int
    """The number of its first line, from 1."""

    def line_at(self, offset: int) -> int:
        return self.line + int(np.count_nonzero(np.frombuffer(self.data, np.uint8, offset) == ord("\n")))

    def after(self, n_lines: int) -> "Block":
        """Without the file's first lines."""
        n_dropped = max(n_lines + 1 - self.line, 0)
        parts = self.data.split(b"\n", n_dropped)
        return Block(parts[-1], self.line + len(parts) - 1)


@dataclass
class TextFile:
    path: Path
    gzipped: bool
    encoding: str
    limits: TableLimits
    report: Report

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        block, rest = Block(b"", 1), b""
        for chunk in self.chunks(size):
            data = rest + chunk
            # A final carriage return may be half of a pair.
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            rest = data[end:]
            if end:
                block = self._lines(data[:end], block)
                yield block
            if len(rest) > max(_LONGEST_LINE, self.limits.max_json_bytes, 2 * self.limits.max_cell_bytes):
                raise TooLarge(
                    "line_too_long", f"The text on line {block.line_at(len(block.data))} is too long to read."
                )
        if rest:
            yield self._lines(rest + b"\n", block)

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """The text in pieces cut anywhere."""
        n_bytes = 0
        try:
            with pa.OSFile(str(self.path)) as file:
                unpacked = pa.CompressedInputStream(file, "gzip") if self.gzipped else file
                stream = pa.transcoding_input_stream(unpacked, self.encoding, "utf-8")
                while chunk := stream.read(size or BLOCK_BYTES):
                    check_unpacked(n_bytes + len(chunk), self.limits)
                    self.report.share_read = file.tell() / file.size()
                    yield chunk if n_bytes else chunk.removeprefix(codecs.BOM_UTF8)
                    n_bytes += len(chunk)
        except UnicodeError:
            raise self.undecodable("The file") from None
        except OSError as error:
            if not self.gzipped:
                raise
            raise Invalid("unreadable_file", f"The gzip file is damaged or cut short ({error}).") from None

    def undecodable(self, what: str) -> Invalid:
        detail = f"{what} is not {self.encoding} text. Set `encoding` to how it was saved, such as cp1252 or utf-16."
        return Invalid("wrong_encoding", detail, field="encoding")

    def _lines(self, data: bytes, previous: Block) -> Block:
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        block = Block(data, previous.line_at(len(previous.data)))
        try:
            if not data.isascii():
                data.decode()
        except UnicodeDecodeError as error:
            raise self.undecodable(f"The byte {data[error.start]:#x} on line {block.line_at(error.start)}") from None
        return block
