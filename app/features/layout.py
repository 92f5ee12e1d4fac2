"""A spec's variables and terms, before anything is learned from the rows."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from app.errors import Invalid
from app.features.encoding import Factor, Term, Variable
from app.features.functions import DATE_PARTS, FUNCTIONS
from app.features.kinds.compact import PlannedTerm
from app.features.kinds.registry import COMPACT_KINDS
from app.features.terms import MAX_POWER, Atom, parse_term
from app.spec.columns import ColumnProfile, Profiles
from app.spec.training import Preprocess

Product = tuple[Atom, ...]
_MOST_LABELS = 16


@dataclass(frozen=True)
class Layout:
    numbers: list[Variable]
    labels: list[Variable]
    terms: list[Term]
    columns: list[str]
    """In order of first use. Some may be computed."""
    incomplete: list[int]
    """The numeric variables that may need filling in."""
    dates: list[int]
    """The numeric variables that are dates."""
    width: int
    """An upper bound on the number of model columns that have names."""
    entries: dict[str, list[int]]
    """The terms of each entry of `features`, and of each product that `interactions` adds."""
    compact: list[PlannedTerm]
    """These are not among `terms` or `entries`."""

    @cached_property
    def term_columns(self) -> list[list[str]]:
        """The input columns of each term."""
        return [term.inputs(self.numbers, self.labels) for term in self.terms]


def lay_out(
    features: Sequence[str],
    preprocess: Preprocess,
    columns: Profiles,
    computed: Profiles,
    *,
    intercept: bool,
    max_terms: int,
) -> Layout:
    """`columns` are the table's own, and `preprocess` names them exactly. `computed` are those of the expressions."""
    builder = _Builder(preprocess, columns, computed)
    profiles = builder.profiles
    features = list(dict.fromkeys(features)) if preprocess.degree else []
    # A wide table is nearly all plain numbers, which need no parsing, checks or powers.
    plain = builder.plain_numbers(features)
    parsed = {text: parse_term(text, columns) for text in features if text not in plain}
    listed = {text: builder.checked(product, text) for text, product in parsed.items() if not product[0].kind}
    compact = [_compact_term(product, profiles) for product in parsed.values() if product[0].kind]
    singles = {text: product[0] for text, product in listed.items() if len(product) == 1 and product[0].power == 1}
    pairs = math.comb(len(singles), 2) if preprocess.interactions else 0
    refuse_beyond(max_terms, len(plain) + len(listed) + pairs)

    products = {text: list(builder.powers(product)) for text, product in listed.items()}
    if preprocess.interactions:
        for first, second in itertools.combinations(singles, 2):
            products.setdefault(f"{first}:{second}", [(singles[first], singles[second])])
    expanded = itertools.chain.from_iterable(products.values())
    width = len(plain) + sum(math.prod(map(builder.level_count, product)) for product in expanded)
    refuse_beyond(max_terms, width)

    entries = {}
    for text in dict.fromkeys([*features, *products]):
        if text in plain:
            entries[text] = [builder.place_of_number(text)]
        elif text in products:
            entries[text] = [builder.place(product) for product in products[text]]
    terms = _complete_where_needed(list(builder.terms), intercept=intercept)
    imputed = preprocess.imputes
    incomplete = [index for (name, _), index in builder.numbers.items() if imputed and profiles[name].n_missing]
    if preprocess.missing_indicators:
        terms += map(Term.missing_flag, incomplete)
        width += len(incomplete)
    numbers = [_variable(profiles[column], part) for column, part in builder.numbers]
    labels = [_variable(profiles[column], part) for column, part in builder.labels]
    columns_of = {text: [atom.column for atom in product] for text, product in parsed.items()}
    used = list(dict.fromkeys(name for text in features for name in columns_of.get(text, [text])))
    dates = [index for (name, part), index in builder.numbers.items() if profiles[name].type == "datetime" and not part]
    return Layout(numbers, labels, terms, used, incomplete, dates, width, entries, list(dict.fromkeys(compact)))


def _compact_term(product: Product, profiles: Profiles) -> PlannedTerm:
    kind = str(product[0].kind)
    variables = tuple(_variable(profiles[atom.column], atom.function) for atom in product)
    term = COMPACT_KINDS[kind](kind, variables, tuple(profiles[atom.column].spelling.fold_case for atom in product))
    term.check(profiles)
    return term


def _variable(profile: ColumnProfile, part: str | None) -> Variable:
    # Times without a zone are held as they were written, which is by the local clock already.
    timezone = profile.spelling.timezone if part and profile.spelling.zone else None
    return Variable(profile.name, part, timezone)


def refuse_beyond(limit: int, count: int) -> None:
    if count > limit:
        raise Invalid(
            "too_many_terms",
            f"The features expand to {count:,} terms or more; the limit is {limit:,}. "
            "List fewer features, lower `degree` or `interactions`, or put a label of many levels in random().",
            field="features",
        )


class _Builder:
    def __init__(self, preprocess: Preprocess, columns: Profiles, computed: Profiles) -> None:
        self._preprocess = preprocess
        self._columns = columns
        self.terms: dict[Term, int] = {}
        """The place of each."""
        self.profiles = {**columns, **computed}
        labelled = (name for name, profile in columns.items() if profile.type not in ("numeric", "datetime"))
        # A computed condition is the number 1 or 0.
        computed_labels = (name for name, profile in computed.items() if profile.type == "categorical")
        self._labelled = {*preprocess.categorical, *labelled, *computed_labels}
        self.numbers: dict[tuple[str, str | None], int] = {}
        """The index of each variable, by its column and date part."""
        self.labels: dict[tuple[str, str | None], int] = {}

    def plain_numbers(self, features: Sequence[str]) -> set[str]:
        """The features that name a column of numbers, and give one term, which is that column."""
        if self._preprocess.degree > 1 or self._preprocess.interactions:
            return set()
        numbers = (name for name in features if name in self._columns and name not in self._labelled)
        return {name for name in numbers if not self._columns[name].is_flag}

    def is_label(self, atom: Atom) -> bool:
        if atom.function in DATE_PARTS:
            return DATE_PARTS[atom.function].n_levels is not None
        # Filled in as a number, a flag would be constant.
        is_flag = self.profiles[atom.column].is_flag and atom.function is None and atom.power == 1
        return is_flag or atom.column in self._labelled

    def checked(self, product: Product, text: str) -> Product:
        for atom in product:
            kind = self.profiles[atom.column].type
            if atom.function in DATE_PARTS and kind != "datetime":
                problem = f"{atom.column!r} is {kind}, not a date. Read the file again with `types` or `date_format`"
            elif self.is_label(atom) and (atom.function in FUNCTIONS or atom.power > 1):
                problem = f"{atom.column!r} gives labels, which have no powers, logs or roots"
            else:
                continue
            raise Invalid("invalid_term", f"The term {text!r} cannot be made: {problem}.", field="features")
        return product

    def powers(self, product: Product) -> Iterable[Product]:
        atom = product[0]
        if self._preprocess.degree <= 1 or len(product) > 1 or atom.power > 1 or self.is_label(atom):
            return [product]
        # Every power of a two-valued column lies on the same line.
        if self.profiles[atom.column].n_unique <= 2:
            return [product]
        return [(Atom(atom.column, atom.function, power),) for power in range(1, self._preprocess.degree + 1)]

    def level_count(self, atom: Atom) -> int:
        if not self.is_label(atom):
            return 1
        profile = self.profiles[atom.column]
        part = DATE_PARTS.get(atom.function or "")
        possible = part.n_levels if part and part.n_levels else profile.n_unique
        most = self._preprocess.max_levels
        levels = possible if most is None else min(possible, most + 1)
        return max(1, levels + 1 if profile.n_missing else levels)

    def place_of_number(self, column: str) -> int:
        variable = self.numbers.setdefault((column, None), len(self.numbers))
        return self.terms.setdefault(Term.of_number(variable), len(self.terms))

    def place(self, product: Product) -> int:
        """Of its term, among the `terms`."""
        powers: dict[tuple[int, str | None], int] = defaultdict(int)
        labels = []
        for atom in product:
            part, function = (atom.function, None) if atom.function in DATE_PARTS else (None, atom.function)
            if self.is_label(atom):
                labels.append(self.labels.setdefault((atom.column, part), len(self.labels)))
            else:
                variable = self.numbers.setdefault((atom.column, part), len(self.numbers))
                powers[variable, function] += atom.power
        if any(power > MAX_POWER for power in powers.values()):
            raise Invalid("invalid_term", f"A term's power must be at most {MAX_POWER}.", field="features")
        if len(set(labels)) > _MOST_LABELS:
            raise Invalid("invalid_term", f"A term may have at most {_MOST_LABELS} labels.", field="features")
        factors = tuple(Factor(variable, function, power) for (variable, function), power in powers.items())
        return self.terms.setdefault(Term(factors, tuple(dict.fromkeys(labels))), len(self.terms))


def _complete_where_needed(terms: list[Term], *, intercept: bool) -> list[Term]:
    """Codes labels at full rank: a term gets columns only for what no simpler or earlier term stands for."""
    if not any(term.labels for term in terms):
        return terms
    earlier: dict[frozenset[Factor], set[frozenset[int]]] = defaultdict(set)
    """By numeric factors: every set of labels whose effects some term holds."""
    if intercept:
        earlier[frozenset()].add(frozenset())
    coded = {}
    for term in sorted(terms, key=lambda term: len(term.labels)):
        held = earlier[frozenset(term.factors)]
        margins = _subsets(term.labels)
        spanned = [margin for margin in margins if frozenset(margin) in held]
        if term.labels and spanned != margins[:-1]:
            coded[term] = replace(term, complete=True, spanned=tuple(spanned))
        held.update(map(frozenset, margins))
    return [coded.get(term, term) for term in terms]


def _subsets(labels: tuple[int, ...]) -> list[tuple[int, ...]]:
    """From the empty one to the whole."""
    return [subset for size in range(len(labels) + 1) for subset in itertools.combinations(labels, size)]
