"""The compact kinds of term, each under the name that `features` calls it by."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from app.features.kinds.compact import CompactTerm, PlannedTerm
from app.features.kinds.levels import LevelTerm
from app.features.kinds.words import PlannedWords

COMPACT_KINDS: dict[str, type[PlannedTerm]] = {"fixed": LevelTerm, "random": LevelTerm, "words": PlannedWords}


def _as_its_kind(term: Any) -> CompactTerm:
    if isinstance(term, CompactTerm):
        return term
    kind = COMPACT_KINDS.get(str(term.get("kind"))) if isinstance(term, dict) else None
    if kind is None:
        raise ValueError("this is no known kind of term")
    return kind.stored_form.model_validate(term)


AnyCompactTerm = Annotated[SerializeAsAny[CompactTerm], BeforeValidator(_as_its_kind)]
