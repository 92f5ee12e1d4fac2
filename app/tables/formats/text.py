"""A text file as blocks of whole UTF-8 lines, each ending in a line feed."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.errors import Invalid, TooLarge
from app.tables.formats.raw_table import Reading

BLOCK_BYTES = 2**22
_LONGEST_LINE = 2**26


class Lines(NamedTuple):
    data: bytes
    line: int
    """The number of its first line, from 1."""

    def line_at(self, offset: int) -> int:
        return self.line + int(np.count_nonzero(np.frombuffer(self.data, np.uint8, offset) == ord("\n")))

    def after(self, line: int) -> "Lines":
        parts = self.data.split(b"\n", max(line + 1 - self.line, 0))
        return Lines(parts[-1], self.line + len(parts) - 1)

    @property
    def next_line(self) -> int:
        return self.line_at(len(self.data))


class TextFile:
    def __init__(self, reading: Reading, gzipped: bool) -> None:
        self.reading = reading
        self._gzipped = gzipped
        self.encoding = reading.options.encoding or "utf-8"

    def blocks(self, size: int | None = None) -> Iterator[Lines]:
        limits = self.reading.limits
        block = Lines(b"", 1)
        rest = bytearray()
        for chunk in self.chunks(size):
            # A long line is not searched again, but for a final carriage return: that may be half of a pair.
            start = max(len(rest) - 1, 0)
            rest += chunk
            end = max(rest.rfind(b"\n", start), rest.rfind(b"\r", start, -1)) + 1
            if end:
                block = self._next_block(bytes(memoryview(rest)[:end]), block)
                del rest[:end]
                yield block
            if len(rest) > max(_LONGEST_LINE, limits.max_json_bytes, 2 * limits.max_cell_bytes):
                raise TooLarge("line_too_long", f"The text on line {block.next_line} is too long to read.")
        if rest:
            yield self._next_block(bytes(rest) + b"\n", block)

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """The text in pieces cut anywhere."""
        n_bytes = 0
        try:
            with self.reading.open() as file:
                unpacked = pa.CompressedInputStream(file, "gzip") if self._gzipped else file
                stream = pa.transcoding_input_stream(unpacked, self.encoding, "utf-8")
                while chunk := stream.read(size or BLOCK_BYTES):
                    self.reading.check_unpacked(n_bytes + len(chunk))
                    self.reading.share_read = file.tell() / self.reading.size
                    yield chunk if n_bytes else chunk.removeprefix(codecs.BOM_UTF8)
                    n_bytes += len(chunk)
        except UnicodeError:
            raise self.undecodable("The file") from None
        except OSError as error:
            if not self._gzipped:
                raise
            raise Invalid("unreadable_file", f"The gzip file is damaged or cut short ({error}).") from None

    def undecodable(self, what: str) -> Invalid:
        detail = f"{what} is not {self.encoding} text. Set `encoding` to how it was saved, such as cp1252 or utf-16."
        return Invalid("wrong_encoding", detail, field="encoding")

    def _next_block(self, data: bytes, previous: Lines) -> Lines:
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        block = Lines(data, previous.next_line)
        try:
            if not data.isascii():
                data.decode()
        except UnicodeDecodeError as error:
            raise self.undecodable(f"The byte {data[error.start]:#x} on line {block.line_at(error.start)}") from None
        return block
