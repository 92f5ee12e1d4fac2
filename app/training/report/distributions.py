"""Measures how a model's inputs, and the numbers that it computes from them, are spread over the training rows."""

from app.compute.arrays import Floats
from app.features.encoding import Term, Variable
from app.features.frame import Source
from app.scoring.distributions import Distributions, NumberDistribution, read_distributions
from app.scoring.model import Model
from app.training.cv.final import Fitted
from app.training.models.words.terms import word_terms

_MOST_INPUTS = 2000
"""Beyond this, the distributions would be most of the stored model, and slow to make."""
_MOST_VALUES_READ = 2**22


def stored_distributions(model: Model, fitted: Fitted, source: Source) -> Distributions:
    """A large table is not read again for the numbers that the fit has a sample of."""
    if len(model.inputs) > _MOST_INPUTS:
        return {}
    rows = fitted.train.weighted_rows().rows
    sampled = _sampled_numbers(fitted) if len(rows) * len(model.inputs) > _MOST_VALUES_READ else {}
    inputs = (Variable(column=column.name) for column in model.inputs)
    unsampled = {each.name: each for each in [*inputs, *model.encoding.numbers] if each.name not in sampled}
    found = read_distributions(unsampled.values(), model.encoding, source, rows)
    # A model should not carry whole messages around, and they would hardly recur.
    read_as_words = {term.variables[0].column for term in word_terms(fitted.fitter.shared.candidate.layout)}
    for name in (column.name for column in model.inputs if column.type == "text" and column.name in read_as_words):
        found[name] = found[name].model_copy(update={"levels": [], "counts": [sum(found[name].counts)]})
    return found | {name: NumberDistribution.of(values) for name, values in sampled.items()}


def _sampled_numbers(fitted: Fitted) -> dict[str, Floats]:
    """Those that the design holds as they came, but for its shift."""
    shared = fitted.fitter.shared
    layout = shared.candidate.layout
    if shared.candidate.spec.preprocess.clip is not None:
        return {}
    row_of = {term: row for row, term in enumerate(shared.encoder.dense_terms, 1)}
    incomplete = set(layout.incomplete)
    sampled = {}
    for index, variable in enumerate(layout.numbers):
        row = row_of.get(Term.of_number(index))
        if row is not None and index not in incomplete:
            sampled[variable.name] = fitted.sample.dense[row] + shared.design.shift[row]
    return sampled
