"""A kind of term that is only registered is planned, learned in each fold, and served in every way."""

import subprocess
import sys

import numpy as np
import pytest

from app.errors import Invalid
from app.features.kinds.compact import CompactTerm, PlannedTerm
from app.features.kinds.registry import COMPACT_KINDS
from app.features.variables import ABSENT, UNSEEN, SlotMap, labels_of
from app.scoring.effects.listed import listed_effects
from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel, Prediction
from app.scoring.validation import check_model
from app.scoring.what_if import WhatIf
from app.spec.effects import EffectItem
from app.spec.prediction import PredictOptions
from tests.simulated import FEATURES, messy

ROW = {"a": 5, "b": 2, "colour": "red"}


class Bonus(CompactTerm):
    """Adds an amount for each of a few levels."""

    amounts: dict[str, float]

    def slots(self, frame):
        [variable] = self.variables
        slot_map = SlotMap({level: slot for slot, level in enumerate(self.amounts)}, ABSENT, len(self.amounts) + 1)
        return slot_map.slots_of(labels_of(variable, frame[variable.column]))

    def effects(self, frame):
        return np.array([[*self.amounts.values(), 0, 0]])[:, self.slots(frame)]

    def gaps(self, frame):
        return np.flatnonzero(self.slots(frame) == ABSENT), np.flatnonzero(self.slots(frame) == UNSEEN)

    def effect_items(self, classes, page):
        axis = {"axes": ["shop"], "inputs": ["shop"], "types": ["categorical"], "values": list(self.amounts)[page]}
        effect = [amount - self.means[0] for amount in self.amounts.values()][page]
        return [EffectItem(term=self.name, importance=1, edf=None, effect=effect, share=None, **axis)]

    def check(self, n_outputs):
        if not self.amounts:
            raise ValueError("a bonus needs amounts")


class PlannedBonus(PlannedTerm):
    stored_form = Bonus
    models = ("linear", "additive")

    def check(self, profiles):
        pass

    def learn(self, table, trains):
        return [None] * len(trains)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(COMPACT_KINDS, "bonus", PlannedBonus)


def with_bonus(model, amounts):
    document = model.model_dump(mode="json")
    assert "compact" not in document["predictor"]
    term = {"kind": "bonus", "variables": [{"column": "shop"}], "means": [0.25], "amounts": amounts}
    document["predictor"]["compact"] = [term]
    return Model.load(Model.model_validate(document).model_dump_json())


@pytest.mark.parametrize("kind", PlannedBonus.models)
def test_it_is_scored_explained_screened_and_checked(fit, store, kind):
    plain = fit(messy(), features=[*FEATURES, "bonus(shop)"], model=kind, cv="none").model
    model = with_bonus(plain, {"s1": 1, "s2": 3})
    loaded = LoadedModel("", model)
    prediction = Prediction(loaded, PredictOptions(explain=True), "rows")
    batch = loaded.binder.bind_objects([ROW | {"shop": shop} for shop in ("s1", "s2", "new", None)], ())
    fields = prediction.answer(batch).fields

    assert np.subtract(fields["predictions"], fields["predictions"][-1]) == pytest.approx([1, 3, 0, 0])
    for predicted, explanation, amount in zip(fields["predictions"], fields["explanations"], [1, 3, 0, 0], strict=True):
        assert explanation["contributions"]["shop"] == pytest.approx(amount - 0.25)
        assert explanation["base"] + sum(explanation["contributions"].values()) == pytest.approx(predicted)
    warned = {notice.code: (notice.column, notice.rows) for notice in prediction.warnings.notices()}
    assert warned == {"unseen_level": ("shop", [2]), "imputed": ("shop", [3])}

    source = store(messy()).source
    rows = WhatIf(loaded.scorer, {name: source.column(name) for name in model.features}, 150)
    before, after = rows.unchanged(), rows.changed("shop", rows.frame["shop"][::-1])
    amounts = np.array([{"s1": 1, "s2": 3}.get(shop, 0) for shop in messy()["shop"]])
    assert rows.score(after)[1].predicted - rows.score(before)[1].predicted == pytest.approx(amounts[::-1] - amounts)

    assert "bonus(shop)" in [effect.term for effect in listed_effects(model)]
    check_model(model, 1000)
    with pytest.raises(Invalid, match="a bonus needs amounts"):
        check_model(with_bonus(plain, {}), 1000)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"features": ["bonus(shop)"], "model": "tree"}, "not for a tree model"),
        ({"features": ["bonus(b^2)"]}, "no power"),
    ],
)
def test_it_is_refused_where_it_cannot_be_fitted(fit, spec, message):
    with pytest.raises(Invalid, match=message):
        fit(messy(), **spec)


def test_scoring_loads_no_compiler(fit):
    script = f"""
import sys
from app.scoring.model import Model
from app.scoring.requests.prediction import LoadedModel, Prediction
from app.spec.prediction import PredictOptions
for text in sys.stdin:
    loaded = LoadedModel("", Model.load(text))
    options = PredictOptions(explain=True, interval=0.8)
    Prediction(loaded, options, "rows").answer(loaded.binder.bind_objects([{ROW}], ()))
print(*sys.modules)
"""
    models = (fit(messy(), features=FEATURES, model=kind, cv={"folds": 2}).model for kind in PlannedBonus.models)
    texts = "\n".join(model.model_dump_json() for model in models)
    assert "numba" not in subprocess.check_output([sys.executable, "-c", script], input=texts, text=True).split()
