"""The pairs that a spec lists, as places among the model's inputs."""

import math

from app.compute.additive.components import Inputs
from app.compute.additive.priors import MOST_LEVELS_IN_A_PAIR
from app.features.encoding import own_terms
from app.features.layout import Layout
from app.spec.columns import Profiles, find_column
from app.spec.training import MOST_PAIRS
from app.training.candidate import SettledSpec, clash


def wanted_pairs(spec: SettledSpec, layout: Layout) -> int | list[Inputs]:
    """The most to look for, or those that the spec lists."""
    if not isinstance(spec.model.pairs, list):
        return MOST_PAIRS if spec.model.pairs == "auto" else min(spec.model.pairs, MOST_PAIRS)
    terms = own_terms(layout.terms)
    places = {text: terms.index(layout.terms[place]) for text, [place] in layout.entries.items()}
    pairs: dict[Inputs, None] = {}
    for names in spec.model.pairs:
        pair = tuple(sorted({places[find_column(name, list(places), "model.pairs")] for name in names}))
        if len(pair) == 1:
            raise clash("model.pairs", f"A pair needs two features, and this has {names[0]!r} twice")
        pairs[pair] = None
    return list(pairs)


def check_pairs(spec: SettledSpec, layout: Layout, profiles: Profiles) -> None:
    pairs = wanted_pairs(spec, layout)
    terms = own_terms(layout.terms)
    for index in {index for pair in pairs for index in pair} if isinstance(pairs, list) else ():
        for label in (layout.labels[each] for each in terms[index].labels if not layout.labels[each].part):
            if min(profiles[label.column].n_unique, spec.preprocess.max_levels or math.inf) > MOST_LEVELS_IN_A_PAIR:
                problem = f"A label in a pair can have {MOST_LEVELS_IN_A_PAIR} levels, and {label.name!r} has more"
                raise clash("model.pairs", f"{problem}. Pool some with `preprocess.max_levels`")
