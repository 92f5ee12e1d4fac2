"""Drift of a model with too many inputs to store their distributions."""

import numpy as np
import pandas as pd


def test_drift_reads_the_dataset_of_a_model_that_stores_no_deciles(sqlite_service):
    api = sqlite_service
    wide = pd.DataFrame(np.random.default_rng(5).normal(size=(40, 2002)).round(2)).add_prefix("x")
    model = api.train(
        api.upload(wide.to_csv(index=False))["id"], target="x0", penalty={"type": "ridge", "lambda": 1}, cv="none"
    )
    assert api.get(f"/models/{model['id']}/export")["model"]["distributions"] == {}
    moved = api.upload(wide.assign(x7=wide.x7 + 5).to_csv(index=False))["id"]
    drift = api.post(f"/models/{model['id']}/analyses", type="drift", dataset=moved)["result"]
    assert [each["name"] for each in drift["inputs"] if each["shifted"]] == ["x7"]
