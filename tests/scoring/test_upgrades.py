import json
from pathlib import Path
from typing import Literal, get_args

import pytest
from pydantic import ValidationError

from app.scoring import upgrades
from app.scoring.model import Model
from app.services.models.exports import ModelExport
from tests.scoring.support import document

PRESENT = Model.model_fields["format_version"].default
RELEASED = Path(__file__).parents[1] / "store" / "released"


class ThirdFormat(Model):
    format_version: Literal[3] = 3
    history: list[str]


@pytest.fixture
def two_steps(monkeypatch):
    steps = [
        lambda model: model | {"history": ["first"]},
        lambda model: model | {"history": [*model["history"], "second"]},
    ]
    monkeypatch.setattr(upgrades, "UPGRADES", steps)


def test_every_earlier_format_has_a_step():
    assert get_args(Model.model_fields["format_version"].annotation) == (PRESENT,)
    assert len(upgrades.UPGRADES) == PRESENT - 1


@pytest.mark.parametrize(
    ("stored", "history"),
    [
        ({"format_version": 1}, ["first", "second"]),
        ({"format_version": 2, "history": []}, ["second"]),
        ({"format_version": 3, "history": []}, []),
    ],
)
def test_loading_takes_the_steps_that_remain_in_order(two_steps, stored, history):
    model = ThirdFormat.load(json.dumps(document(**stored)))
    assert (model.format_version, model.history) == (3, history)


@pytest.mark.parametrize("version", [PRESENT + 1, 0, -1, "one", None])
def test_an_unknown_format_is_refused(version):
    with pytest.raises(ValidationError) as refusal:
        Model.load(json.dumps(document(format_version=version)))
    assert [(error["loc"], error["type"]) for error in refusal.value.errors()] == [
        (("format_version",), "literal_error")
    ]


def test_an_import_takes_the_steps_and_is_refused_if_one_fails(two_steps):
    export = json.loads((RELEASED / "1-linear.json").read_text())["export"]
    export["model"]["format_version"] = 2
    with pytest.raises(ValidationError, match="not a model of format 2"):
        ModelExport.model_validate(export)
