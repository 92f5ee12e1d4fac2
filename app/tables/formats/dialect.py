"""Finds the delimiter from a file's first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import mode

from app.tables.columns.numerals import read_numeral
from app.tables.columns.words import tidy

WHITESPACE = "whitespace"
_USUAL = ("\t", ";", "|", ",")
_SPACED_FIELD = re.compile(r'(?:"(?:[^"]|"")*+"|[^ \t\n])++')
_CELL_WITH_QUOTE = re.compile(rb'(?<![^\t\n])[^\t\n"]*+"[^\t\n]*+')
# Passes over quotes inside a cell and cells that close on their line, to the next quoted cell that does not.
_CELL_OF_SEVERAL_LINES = re.compile(
    rb'(?:[^"]*+"(?:(?<=[^\t\n]")|[^"\n]*+(?:""[^"\n]*+)*+"))*+[^"]*+(?P<cell>"[^"]*+(?:""[^"]*+)*+")'
)
_SCORED_CHARACTERS = 2**15

# Cells have a limit of their own, with a better message.
csv.field_size_limit(2**31 - 1)


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, after the number of lines above it."""
    if delimiter == WHITESPACE:
        lines = (" ".join(_SPACED_FIELD.findall(line)) + "\n" for line in lines)
        delimiter = " "
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    above = 0
    for row in reader:
        yield above, row
        above = reader.line_num


def quotes_as_text(data: bytes) -> bytes:
    """Lines of tabs, with every cell that holds a quote put in quotes, so that it is read as it stands."""
    return _CELL_WITH_QUOTE.sub(lambda cell: b'"%b"' % cell[0].replace(b'"', b'""'), data)


def quotes_swallow_rows(data: bytes, n_tabs: int) -> bool:
    """Whether a quoted cell spans lines that are each a whole row, as between two stray quotes or two ditto marks."""
    end = 0
    while n_tabs and (found := _CELL_OF_SEVERAL_LINES.match(data, end)):
        start, end = found.span("cell")
        lines = data[data.rfind(b"\n", 0, start) + 1 : data.find(b"\n", end)].split(b"\n")
        if all(line.count(b"\t") == n_tabs for line in lines if line):
            return True
    return False


def find_delimiter(lines: Sequence[str]) -> str:
    filled = [line.replace("\0", "") for line in lines if line.strip()]
    lines = [line for line in filled if not line.startswith("# ")] or filled
    text = "".join(lines)
    regularity = {found: _regularity(lines, found) for found in _USUAL if found in text}
    if "\t" in text and len({line.count("\t") for line in lines}) == 1:
        regularity["\t"] = 1  # Even if a stray quote has swallowed some lines.
    best = max(regularity.values(), default=0)
    if _is_one_column_of_numbers(lines):
        return ";"  # Splits nothing, and suggests a decimal comma.
    if best < 0.9 and _regularity(lines, WHITESPACE) > max(best, 0.6) and _is_spaced_table(lines):
        return WHITESPACE
    if not best:
        return ","
    leaders = [found for found, score in regularity.items() if score == best]
    return leaders[0] if len(leaders) == 1 else _most_plausible(text[:_SCORED_CHARACTERS], leaders)


def _regularity(lines: Sequence[str], delimiter: str) -> float:
    """The mean of two shares of rows: those that split, and those that split into the commonest width."""
    widths = [len(row) for _, row in split_rows(lines, delimiter)]
    counts = Counter(width for width in widths if width > 1)
    if not counts or (widths[0] == 1 and counts.total() * 4 < len(widths)):
        return 0
    penalty = 0.5 if widths[0] == 1 else 0
    return (max(counts.values()) + counts.total() - penalty) / (2 * len(widths))


def _most_plausible(text: str, delimiters: list[str]) -> str:
    """Of delimiters that split the rows equally well, the one whose cells look most like values."""
    # Few files get this far, and the import takes longer than reading them.
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    detector = ConsistencyDetector()
    return max(delimiters, key=lambda found: detector.compute_type_score(text, SimpleDialect(found, '"', "")))


def _is_one_column_of_numbers(lines: Sequence[str]) -> bool:
    """A name without a comma, above numbers with them."""
    if len(lines) < 2 or any(found in lines[0] for found in _USUAL) or not any("," in line for line in lines):
        return False
    return all(read_numeral(tidy(line)) for line in lines[1:])


def _is_spaced_table(lines: Sequence[str]) -> bool:
    """Names, addresses and dates also split on spaces, but seldom into a column of numbers under a matching header."""
    rows = [row for _, row in split_rows(lines, WHITESPACE)]
    width = mode(map(len, rows))
    # R writes no name above its row numbers.
    header_widths = (width, width - 1) if width > 2 and all(row[0].isdigit() for row in rows[1:]) else (width,)
    has_header = any(len(row) in header_widths and not any(map(read_numeral, row)) for row in rows)
    if not (has_header or len(rows[0]) == width or lines[0].startswith('"')):
        return False
    if all(numeral and numeral.unit for numeral in map(read_numeral, map(tidy, lines[1:]))):
        return False  # One column of numbers such as 12 kg.
    columns = zip(*rows[-5:], strict=False)
    return any(sum(1 for cell in cells if read_numeral(cell)) * 2 >= len(cells) for cells in columns)
