"""An import whose parts disagree is refused, with the reason."""

import pytest
from pydantic import ValidationError

from app.errors import Invalid
from app.scoring.model import Model
from app.scoring.validation import check_model
from tests.scoring.support import FOREST, INPUTS, LINEAR, NETWORK, TREE, TWO_CLASSES, WITH_OFFSET, document


def encoded(section, **fields):
    """With other fields in the first of the encoding's numbers, labels or terms."""
    model = document()
    model["encoding"][section][0] |= fields
    return model


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (document(threshold=0.5), "a regression has no classes"),
        (document(smearing=0), "smearing must be positive"),
        (document(**TWO_CLASSES | {"classes": ["a", "a"]}), "distinct"),
        (document(**TWO_CLASSES | {"classes": ["a", 1]}), "all text or none"),
        (document(**TWO_CLASSES | {"threshold": 2}), "from 0 to 1"),
        (document(inputs=INPUTS[:1]), "'k' is encoded but is not an input"),
        (document(offset="k"), "the offset must be a numeric input"),
        (encoded("numbers", column="k"), "'k' holds labels"),
        (encoded("numbers", part="year"), "needs a date"),
        (encoded("numbers", clip=[2, 1]), "wrong order"),
        (encoded("labels", shares=[1]), "needs 2 shares"),
        (encoded("labels", reference=2), "is not a level"),
        (encoded("terms", labels=[1]), "unknown variable"),
        (encoded("terms", labels=[0] * 30), "more than 100 columns"),
        (document(**TWO_CLASSES), "the link must be logit"),
        (document(LINEAR | {"means": [0]}), "3 value(s) each"),
        (document(LINEAR | {"calibration": [[1, 0]]}), "calibration needs"),
        (document(LINEAR | {"interval": {"sigma": 1, "df": 1, "centre": [0], "root": []}}), "must fit 3 column(s)"),
        (document(FOREST, **WITH_OFFSET), "only a linear or an additive model takes an offset"),
        (document(FOREST | {"trees": [TREE | {"values": [[0], [1], [2]]}]}, **TWO_CLASSES), "hold probabilities"),
        (document(NETWORK, **TWO_CLASSES), "the link must be 'logit'"),
    ],
)
def test_an_inconsistent_model(model, reason):
    with pytest.raises(Invalid) as refusal:
        check_model(Model.model_validate(model), max_terms=100)
    assert refusal.value.code == "invalid_model"
    assert reason in refusal.value.detail


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"thresholds": [5]}, "the same length"),
        ({"rows": [6]}, "one more leaf"),
        ({"right": [1, 3]}, "exactly one split"),
        ({"right": [4, 1]}, "after its parent"),
    ],
)
def test_arrays_that_are_no_tree(fields, reason):
    with pytest.raises(ValidationError, match=reason):
        Model.model_validate(document(FOREST | {"trees": [TREE | fields]}))


@pytest.mark.parametrize(("section", "field"), [("labels", "shares"), ("terms", "labels"), ("terms", "factors")])
def test_a_long_list_of_bad_items_gives_one_error(section, field):
    with pytest.raises(ValidationError) as refusal:
        Model.model_validate(encoded(section, **{field: ["bad"] * 1000}))
    assert refusal.value.error_count() == 1
