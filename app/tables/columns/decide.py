"""Decides each column's type and spelling from the surveys, and says where it had to guess."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from app.errors import Notice, Severity, usual_severity
from app.spec.columns import ColumnSchema, ColumnType, Spelling, words_of
from app.spec.reading import ReadOptions
from app.tables.columns.dates import ISO, is_day_first
from app.tables.columns.doubts import order_guessed, percentages_mixed, years_guessed
from app.tables.columns.numerals import CLOCK, FLAGGED, Mark, read_numeral
from app.tables.columns.survey import Survey
from app.tables.columns.words import LABEL_TYPES, YES_NO, as_text, labeller, likeness, listed, quoted, tidy

Vote = TypeVar("Vote")
STRAY_SHARE = 0.05
_MOSTLY = 0.75
_NEARLY_ALL = 0.9
_TELEPHONE = re.compile(
    r"(?:(?:.+ )?(?:(?:tele|cell|mobile|home|work)?phone|telefon[eo]?|tel|fax|msisdn)|mobile|cell|contact|whatsapp)"
    r" ?(?:number|nummer|num|no|nr|home|work)?"
)
_MANY_NUMBERS = 10
_FEW_WORDS = 2
_TYPE_NAMES = {"numeric": "numbers", "datetime": "dates", "boolean": "true or false"}


@dataclass
class Decision:
    column: ColumnSchema
    survey: Survey
    notices: list[Notice] = field(default_factory=list)
    may_be_text: bool = False
    """Whether the column is free text if most of its labels are distinct."""

    def warn(self, code: str, message: str, severity: Severity | None = None) -> None:
        severity = severity or usual_severity(code)
        self.notices.append(Notice(code=code, severity=severity, message=message, column=self.column.name))

    def respell(self, **changes: Any) -> None:
        self.column.spelling = self.column.spelling.model_copy(update=changes)

    def read_as_labels(self, code: str, reason: str) -> None:
        self.column.type = "categorical"
        self.warn(
            code, f"{self.column.name!r} {reason}, so it is read as labels. For numbers, set its type in `types`."
        )


def decide(
    names: Sequence[str], surveys: Sequence[Survey], options: ReadOptions, delimiter: str | None
) -> list[Decision]:
    """`options.types` holds exact names."""
    conventions = _Conventions(surveys, options, delimiter)
    decisions = [conventions.decide(name, survey) for name, survey in zip(names, surveys, strict=True)]
    numeric = (decision.survey for decision in decisions if decision.column.type == "numeric")
    missing_in_numbers = {word for survey in numeric if survey.n_filled for word in survey.missing_words}
    for decision in decisions:
        if decision.column.type in LABEL_TYPES:
            if options.na_values is None:
                _choose_missing_words(decision, missing_in_numbers)
            _merge_cases(decision, bool(options.fold_case))
            _settle_order(decision)
            _warn_of_similar_levels(decision)
    return decisions


def consensus(votes: Iterable[Vote | None]) -> Vote | None:
    """The vote that all share, ignoring None."""
    distinct = set(votes) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def commonest_date_format(survey: Survey, day_first: bool) -> str:
    """One that shows the order of day and month, if any does."""
    formats = {found: count for found, count in survey.date_formats[day_first].items() if count}
    return max(formats, key=lambda found: (is_day_first(found) is not None, formats[found]), default=ISO)


class _Conventions:
    """What the file as a whole suggests for a column that does not settle its own spelling."""

    def __init__(self, surveys: Sequence[Survey], options: ReadOptions, delimiter: str | None) -> None:
        self._options = options
        self._delimiter = delimiter
        self._marks = {survey.own_mark for survey in surveys if survey.numerals.total() * 2 > survey.n_filled}
        self._mark = consensus(self._marks)
        self._has_stored_numbers = any(survey.stored_as_numbers for survey in surveys)
        self._day_first = consensus(
            survey.own_day_first for survey in surveys if max(survey.dates.values(), default=0) * 2 > survey.n_filled
        )

    def decide(self, name: str, survey: Survey) -> Decision:
        mark, sure_of_mark = self._mark_of(survey)
        unit = survey.unit
        day_first = self._day_first_of(survey)
        counts: dict[ColumnType, int] = {
            "datetime": survey.dates[day_first],
            "numeric": survey.n_numbers(mark, unit),
            "boolean": survey.n_booleans,
        }
        spelling = Spelling(missing_words=self._options.na_values or [])
        column = ColumnSchema(name=name, type="numeric", spelling=spelling)
        decision = Decision(column, survey)
        stated = (self._options.types or {}).get(name)
        if isinstance(stated, list):
            column.type = "categorical"
            decision.respell(order=stated)
        elif stated:
            column.type = stated
            decision.respell(order=sorted(survey.typed_levels or ()) or None)
        elif self._has_stored_numbers and survey.only_digit_strings and survey.n_filled > counts["datetime"]:
            # A writer that stored other columns as numbers meant this one as text, as postcodes are.
            column.type = "categorical"
        elif survey.n_filled:
            _choose_type(decision, counts)
        if column.type == "numeric":
            decision.respell(decimal=mark, unit=unit)
            self._warn_of_numbers(decision, sure_of_mark=sure_of_mark)
        elif column.type == "datetime":
            date_format = commonest_date_format(survey, day_first)
            decision.respell(date_format=date_format, year_pivot=self._options.year_pivot, zone=survey.zone)
            self._warn_of_dates(decision, date_format)
        return decision

    def _warn_of_numbers(self, decision: Decision, *, sure_of_mark: bool) -> None:
        name = decision.column.name
        spelling = decision.column.spelling
        example = decision.survey.ambiguous_number
        if example and not sure_of_mark:
            decision.warn(
                "ambiguous_numbers",
                f"Numbers in {name!r}, such as {quoted(example)}, could have decimals or a thousands separator. The "
                f"decimal mark was taken to be {spelling.decimal!r}. Set `decimal` to confirm or change that.",
            )
        elif spelling.decimal == "," and self._marks >= {".", ","} and not self._options.decimal:
            decision.warn(
                "ambiguous_numbers",
                f"Commas in {name!r} were read as decimal marks, but other columns have decimal points. If its cells "
                "are lists of choices, give it the type 'categorical' in `types`.",
            )
        if doubt := percentages_mixed(name, decision.survey):
            decision.warn("unit_differs", doubt)
        if spelling.unit not in (None, CLOCK):
            taken = "Flags, such as the b in '125 b', were" if spelling.unit == FLAGGED else f"{spelling.unit!r} was"
            decision.warn("unit_removed", f"{taken} taken off the numbers in {name!r}, which are otherwise as written.")

    def _warn_of_dates(self, decision: Decision, date_format: str) -> None:
        name = decision.column.name
        survey = decision.survey
        doubts = years_guessed(name, survey, self._options.year_pivot)
        if survey.ambiguous_date and survey.own_day_first is None and is_day_first(self._options.date_format) is None:
            doubts.append(order_guessed(name, survey.ambiguous_date, date_format))
        if doubts:
            decision.warn("ambiguous_dates", " ".join(doubts))

    def _mark_of(self, survey: Survey) -> tuple[Mark, bool]:
        """The decimal mark, and whether it is more than a guess."""
        if self._options.decimal:
            return self._options.decimal, True
        has_comma = "," in (survey.ambiguous_number or "")
        if mark := survey.own_mark:
            # One typo, 1,5 among 1.234 and 2.345, must not multiply the rest by 1,000 in silence.
            rare = survey.n_needing(mark) <= STRAY_SHARE * survey.numerals.total()
            return mark, mark == "." or has_comma or not rare
        if self._mark:
            # A point is a decimal mark so often that other columns do not overrule it in silence.
            return self._mark, has_comma or self._mark == "."
        if self._delimiter == ";":
            return "," if has_comma else ".", False
        return ".", not has_comma

    def _day_first_of(self, survey: Survey) -> bool:
        for day_first in (is_day_first(self._options.date_format), survey.own_day_first, self._day_first):
            if day_first is not None:
                return day_first
        # Only US files put the month first, and they use slashes, commas and decimal points.
        return self._delimiter == ";" or self._mark == "," or "/" not in (survey.ambiguous_date or "")


def _choose_type(decision: Decision, counts: dict[ColumnType, int]) -> None:
    column = decision.column
    survey = decision.survey
    kind = max(counts, key=lambda kind: counts[kind]) if any(counts.values()) else "numeric"
    n_strays = survey.n_filled - counts[kind]
    mostly_whole = kind == "numeric" and not survey.fractional and counts[kind] > n_strays
    telephones = mostly_whole and _holds_telephones(column.name, survey)
    decision.may_be_text = telephones
    if mostly_whole and survey.leading_zeros:
        decision.read_as_labels("leading_zeros", "has leading zeros")
    elif telephones:
        decision.read_as_labels("long_integers", "looks like telephone numbers")
    elif kind == "numeric" and not survey.fractional and survey.floats_would_merge:
        decision.read_as_labels("long_integers", "has whole numbers too long to tell apart in arithmetic")
    elif counts[kind] > n_strays and n_strays <= max(1, STRAY_SHARE * survey.n_filled):
        column.type = kind
    else:
        column.type = "categorical"
        decision.may_be_text = counts[kind] < _MOSTLY * survey.n_filled
        if survey.all_lettered:
            return
        if max(counts[kind], survey.numerals.total()) * 2 >= survey.n_filled or _has_placeholders(survey):
            example = f", such as {quoted(survey.non_number)}" if survey.non_number and kind == "numeric" else ""
            decision.warn(
                "mixed_column",
                f"{column.name!r} is read as labels: {n_strays:,} of its {survey.n_filled:,} cells are not "
                f"{_TYPE_NAMES[kind]} written like the rest{example}. To make those cells missing, list them in "
                f"`na_values`, or give the column the type {kind!r} in `types`.",
                "note" if decision.may_be_text and not _has_placeholders(survey) else "warning",
            )


def _holds_telephones(name: str, survey: Survey) -> bool:
    """Amounts are long too, so it takes a country code or the name to tell."""
    dialable = survey.n_dialable > _NEARLY_ALL * survey.numerals.total()
    return dialable and (survey.has_country_code or bool(_TELEPHONE.fullmatch(" ".join(words_of(name)))))


def _has_placeholders(survey: Survey) -> bool:
    """Many different numbers, and a word or two for the rest of the cells, however many those are."""
    if survey.numerals.total() <= _MANY_NUMBERS:
        return False
    words = (level for level in survey.levels if level not in survey.missing_words and not read_numeral(level))
    n_words = len(list(islice(words, _FEW_WORDS + 1)))
    return n_words <= _FEW_WORDS and len(survey.levels) - n_words > _MANY_NUMBERS


def _choose_missing_words(decision: Decision, missing_in_numbers: set[str]) -> None:
    """Among labels, a word such as NA is missing only if the file's numeric columns use it too."""
    column = decision.column
    survey = decision.survey
    if order := column.spelling.order:
        # The list says which words are levels.
        decision.respell(missing_words=sorted((missing_in_numbers | survey.missing_words).difference(order)))
        return
    lower = {word.lower() for word in missing_in_numbers}
    levels = {word for word in survey.missing_words if word.lower() not in lower}
    decision.respell(missing_words=sorted(missing_in_numbers | (survey.missing_words - levels)))
    if levels:
        decision.warn(
            "na_level",
            f"{listed(sorted(levels))} is a level of {column.name!r}. If it means missing, list it in `na_values`.",
        )


def _merge_cases(decision: Decision, fold_case: bool) -> None:
    """A merged level is stored in its commonest case."""
    spelling = decision.column.spelling
    variants: dict[str, list[str]] = defaultdict(list)
    for level, _ in decision.survey.levels.most_common():
        if level not in spelling.missing_words:
            variants[level.casefold()].append(level)
    # Without a yes, NO may be Norway.
    merged = set(YES_NO) if "yes" in variants or variants.keys() == {"no"} else set()
    # JSON's true should find the level True.
    merged |= {key for key in ("true", "false") if len(variants.get(key, ())) == 1}
    labels = {key: levels[0] for key, levels in variants.items() if fold_case or key in merged}
    decision.respell(fold_case=fold_case, labels=labels)


def _settle_order(decision: Decision) -> None:
    """Its levels are read as the cells are. Numbers and booleans keep their type, unless some level is text."""
    spelling = decision.column.spelling
    label_of = labeller(spelling)
    given = {label: level for level in spelling.order or () if (label := label_of(tidy(as_text(level))))}
    is_typed = all(not isinstance(level, str) and as_text(level) == label for label, level in given.items())
    decision.respell(order=list(given.values() if is_typed else given) or None)


def _warn_of_similar_levels(decision: Decision) -> None:
    label_of = labeller(decision.column.spelling)
    alike: dict[str, list[str]] = defaultdict(list)
    for label in dict.fromkeys(label_of(level) for level, _ in decision.survey.levels.most_common()):
        if label is not None:
            alike[likeness(label)].append(label)
    groups = [labels for labels in alike.values() if len(labels) > 1]
    if not groups:
        return
    # Those that `fold_case` cannot merge come first, so that following the advice leaves none unseen.
    by_hand = [labels for labels in groups if len(set(map(str.casefold, labels))) > 1]
    if by_hand:
        how = (
            f"punctuation, spacing or the width of letters, such as {listed(by_hand[0][:3])}. Correct them in the file"
        )
        how += ", and set `fold_case` for those that differ in case" if len(groups) > len(by_hand) else ""
    else:
        how = f"case, such as {listed(groups[0][:3])}. Set `fold_case` to merge them"
    decision.warn("similar_levels", f"Levels of {decision.column.name!r} differ only in {how}.")
