"""Which input the fitted curve shows when none is named."""

import numpy as np

from tests.service import as_csv, ok


def test_a_u_shape_is_stronger_than_a_faint_line(sqlite_service):
    rng = np.random.default_rng(0)
    bowl, slope = np.linspace(-3, 3, 150), rng.normal(size=150)
    table = as_csv({"slope": slope, "bowl": bowl, "y": bowl**2 + 0.5 * slope + rng.normal(0, 0.3, 150)})
    http = sqlite_service.http
    model = ok(http.post("/models", files={"file": ("bowl.csv", table)}, data={"target": "y", "model": "additive"}))
    assert "Fitted curve for bowl" in http.get(f"/models/{model['id']}/plots/fitted-curve.svg").text
