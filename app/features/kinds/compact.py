"""A compact term has too many columns to name. It is written `kind(column)`, and stored with its own coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from app.compute.arrays import Bools, Floats, Ints
from app.errors import Invalid
from app.features.encoding import Stored, Variable
from app.features.frame import Frame
from app.features.kinds.kind import Sql, TrainingTable
from app.spec.base import Label
from app.spec.columns import Profiles
from app.spec.effects import EffectItem


def compact_name(kind: str, variables: Sequence[Variable]) -> str:
    return f"{kind}({':'.join(variable.name for variable in variables)})"


class CompactTerm(Stored, ABC):
    """What a linear or an additive predictor adds to its scores. A frame holds the columns of its `variables`."""

    kind: str
    variables: list[Variable]
    means: list[float]
    """Of its effect on each output, over the training rows."""

    @property
    def name(self) -> str:
        return compact_name(self.kind, self.variables)

    @property
    def average_contributions(self) -> list[float]:
        """To each output, where explanations do not measure it from its mean."""
        return []

    @property
    def texts(self) -> list[Variable]:
        """Those of its variables that it reads as free text, where an empty one is no level of its own."""
        return []

    @abstractmethod
    def effects(self, frame: Frame) -> Floats:
        """(outputs, n)."""

    @abstractmethod
    def effect_items(self, classes: list[Label] | None, page: slice) -> list[EffectItem]:
        """An item for each output, with a page of its effects less `means`. An empty page still has the importance."""

    @abstractmethod
    def check(self, n_outputs: int) -> None:
        """Raises ValueError unless an imported term can be scored."""

    def prepare(self) -> None:
        """Builds what `effects` looks things up in, so that the first row need not wait for it."""
        return

    def gaps(self, frame: Frame) -> tuple[Ints, Ints] | None:
        """The rows whose label is missing, and those whose label is new. None if neither deserves a word."""
        return None

    def variances(self, frame: Frame, *, of_known: bool) -> Floats | float:
        """Of each row's true effect about the fitted one. Held-out errors show that of the known levels already."""
        return 0.0

    def details(self, frame: Frame, outputs: Ints) -> dict[str, list[list[Any]]]:
        """More fields for explanations, each with a list of items for every row."""
        return {}

    def sql(self, sql: Sql, output: int) -> str:
        raise Invalid("not_exportable", f"SQL cannot hold {self.name!r}. Export the model as JSON.", field="format")


@dataclass(frozen=True)
class PlannedTerm(ABC):
    """An entry of `features`. It has no base columns: a fitter of its own fits it beside the design."""

    stored_form: ClassVar[type[CompactTerm]]
    models: ClassVar[tuple[str, ...]] = ("linear",)
    """The kinds of model that can fit it."""

    kind: str
    variables: tuple[Variable, ...]
    fold_case: tuple[bool, ...]
    """For each variable, whether its levels match in any case."""

    @property
    def name(self) -> str:
        return compact_name(self.kind, self.variables)

    @abstractmethod
    def check(self, profiles: Profiles) -> None:
        """Raises Invalid if it cannot be made of these columns."""

    @abstractmethod
    def learn(self, table: TrainingTable, trains: Sequence[Bools]) -> Sequence[Any]:
        """Whatever each fold learns from its own training cells."""
