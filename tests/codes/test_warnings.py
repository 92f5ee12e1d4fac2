"""Every warning, provoked as a user would meet it."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.api.test_log_datasets import Live
from tests.codes.provoking import workbook
from tests.service import ok
from tests.simulated import FEATURES, messy, numeric, reviews

HEADER = "item,price,count\n"
ROWS = "pen,1.5,3\nink,2.5,4\npad,3.5,9\ncap,4.5,2\n"
SHEET = {"A1": "x", "A2": 1, "A3": 2}
ZONED = {"t": [f"2024-01-{day}T20:00-08:00" for day in range(10, 30)], "y": range(20)}
SHARES = {"n": [1, 2, 3, 4, 5] * 12, "y": [0.1, 0.5, 0.75] * 20}
COUNTS = {"n": [1, 2, 3] * 10, "y": [0, 1, 40, 3, 90] * 6}
MANY_SHOPS = {"shop": [f"s{row % 150}" for row in range(600)], "y": numeric(600, 2)["y"]}
TWO_TIMES = {"t": [1] * 40 + [2] * 60, "y": range(100)}
ONE_ODD_ROW = "x,y\n" + "".join(f"{int(i == 0)},{i * 7 % 11}\n" for i in range(40))
LATE_RISE = "t,y\n" + "".join(f"{i},{i * 7 % 11 + 20 * (i >= 160)}\n" for i in range(200))
GROUPED = "g,x,y\n" + "".join(f"g{i % 30},{i % 30},{i % 30 * 7 % 11 + i % 7 / 10}\n" for i in range(300))
ONE_WILD_CELL = "x,z,y\n" + "".join(f"{i},{10**7 if i == 2 else i * 5 % 7},{i + i * 7 % 11 / 10}\n" for i in range(30))


def column(*cells):
    """A table in which one column has these cells."""
    return "x,row\n" + "".join(f'"{cell}",{row}\n' for row, cell in enumerate(cells))


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def with_classes(*counts):
    """A table whose classes have these numbers of rows, and no bearing on its one feature."""
    labels = [f"class {number}" for number, count in enumerate(counts) for _ in range(count)]
    return {"x": numeric(len(labels), 2)["x0"], "y": labels}


def scored_twice_on_the_same_test_rows(caller):
    ok(caller.train(features=["a"], split={"test": 0.2}))
    return caller.train(features=["b"], split={"test": 0.2})


def evaluated_without_its_weights(caller):
    table = messy(seed=1)
    del table["w"]
    analyses = f"/models/{caller.model(weight='w')}/analyses?wait=100"
    return caller.post(analyses, type="evaluation", dataset=caller.service.upload(table)["id"])


def a_log_appended_after_a_correction(caller):
    """It also has a row whose outcome lacks the weight."""
    live = Live(caller.service, weight="w")
    live.predict("corrected", "unweighted")
    live.label({"corrected": 1}, w=1)
    live.append()
    live.label({"corrected": 2}, w=1)
    live.label({"unweighted": 3})
    return caller.post("/datasets?wait=100", log=live.name, append_to=live.name)


def an_empty_log_appended(caller):
    live = Live(caller.service)
    return caller.post("/datasets?wait=100", log=live.name, append_to=live.name)


def outcomes_without_what_where_needs(caller):
    live = Live(caller.service, features=["x"], where="w > 1")
    live.predict("a")
    return caller.post(f"/logs/{live.name}/outcomes", rows=[{"customer": "a", "y": 1}])


def grouped_by_what_a_log_lacks(caller):
    live = Live(caller.service)
    live.predict("new")
    live.label({"new": 1})
    live.append()
    return caller.post("/models?wait=100", dataset=live.name, target="y", split={"group": "line", "test": 0.2})


def another_target_under_one_name(caller):
    ok(caller.train(features=["a"], name="changing"))
    return caller.train(target="b", features=["a"], name="changing")


def a_row_that_breaks_a_dependence(caller):
    model = ok(caller.train("a,b,y\n1,2,1.5\n2,4,2.5\n4,8,3.1\n7,14,6.5\n", penalty="none"))
    return caller.predict(model["id"], a=5, b=2)


def exact_intervals_for_a_growing_spread(caller):
    table = {"x": range(200), "y": [x + (-1) ** x * x / 2 for x in range(200)]}
    model = ok(caller.train(table, features=["x"], cv="none"))
    return caller.post("/predict", model=model["id"], rows=[{"x": 1}], interval=0.9)


def compared_with_an_import(caller):
    copy = ok(caller.post("/models/import", **caller.service.get(f"/models/{caller.regression}/export")))["id"]
    return caller.post("/compare", models=[caller.regression, copy], dataset=caller.service.upload(messy(seed=1))["id"])


def a_file_without_its_percent_signs(caller):
    model = ok(caller.train("x,y\n1%,1.5\n2%,2.5\n4%,3.1\n7%,6.5\n", penalty="none"))
    return caller.service.http.post(f"/models/{model['id']}/predict", content="x\n0.03\n")


def retrained(caller, name, later):
    """A line through 200 rows, trained again on others."""
    ok(caller.train(line(1), name=name, cv="none"))
    return caller.post(f"/models/{name}/retrain?wait=100", dataset=caller.service.upload(later)["id"], promote="prod")


def watched(caller, name, **spec):
    """A line whose slope doubles once it is live."""
    ok(caller.train(line(1), name=name, **spec))
    ok(caller.service.http.put(f"/logs/{name}", json={"key": "id"}))
    rows = [{"id": row, "x": x, "y": y} for row, (x, y) in enumerate(zip(*line(2).values(), strict=True))]
    ok(caller.post("/predict", model=name, rows=rows))
    ok(caller.post(f"/logs/{name}/outcomes", rows=rows))
    return caller.get(f"/logs/{name}/performance")


def line(*slopes):
    x = np.random.default_rng(len(slopes)).normal(size=200)
    return {"x": x, "y": np.repeat(slopes, 200 // len(slopes)) * x + np.sin(np.arange(200))}


def promoted_after_somebody_deleted_the_alias(caller):
    # The retraining waits for its dataset, which takes far longer to read than the alias takes to delete.
    ok(caller.train(line(1), name="contested", cv="none"))
    later = "x,y\n" + "".join(f"{row / 10**5},{row / 10**4 + row % 7 / 10}\n" for row in range(10**5))
    dataset = ok(caller.upload(later, wait=0))["id"]
    queued = ok(caller.post("/models/contested/retrain?wait=0", dataset=dataset, promote="prod"))
    caller.service.http.delete("/aliases/contested/prod")
    return caller.get(f"/models/{queued['id']}?wait=100")


PROVOCATIONS = {
    # Files
    "title_skipped": lambda caller: caller.upload("Sales in March\n\n" + HEADER + ROWS),
    "units_skipped": lambda caller: caller.upload(HEADER + ",(EUR),(pieces)\n" + ROWS),
    "footer_skipped": lambda caller: caller.upload(HEADER + ROWS + "Total,12,18\n"),
    "rows_skipped": lambda caller: caller.upload(HEADER + ROWS + HEADER + ROWS),
    "totals_row": lambda caller: caller.upload(HEADER + ROWS + "Subtotal,12,18\n" + ROWS),
    "short_rows": lambda caller: caller.upload(HEADER + ROWS + "nib,5.5\n" + ROWS),
    "no_header": lambda caller: caller.upload("1.5,3\n2.5,4\n3.5,9\n"),
    "doubtful_header": lambda caller: caller.upload("item,2022,2023,2024\npen,1.5,2.5,3.5\nink,4.5,5.5,6.5\n"),
    "duplicate_column": lambda caller: caller.upload("item,price,price\n" + ROWS),
    "other_sheets": lambda caller: caller.upload(workbook(first=SHEET, second=SHEET)),
    "nested_column": lambda caller: caller.upload(parquet(x=[1, 2], tags=[["a"], ["b", "c"]])),
    "appended_twice": lambda caller: caller.upload(ROWS, append_to=ok(caller.upload(ROWS))["id"]),
    "outcomes_corrected": a_log_appended_after_a_correction,
    "outcomes_unweighted": a_log_appended_after_a_correction,
    "nothing_new": an_empty_log_appended,
    "unparsed_values": lambda caller: caller.upload(column(*range(15), "twelve", *range(15))),
    "mixed_column": lambda caller: caller.upload(column(1, 2, "three", 4, "five", 6, 7, 8, "nine", 10)),
    "leading_zeros": lambda caller: caller.upload(column("007", "012", "345")),
    "unit_removed": lambda caller: caller.upload(column("12 kg", "7 kg", "30 kg")),
    "ambiguous_numbers": lambda caller: caller.upload(column("1,234", "5,678", "9,012")),
    "ambiguous_dates": lambda caller: caller.upload(column("03/04/2024", "05/06/2024", "07/08/2024")),
    "similar_levels": lambda caller: caller.upload(column("red", "Red", "blue", "red")),
    "na_level": lambda caller: caller.upload(column("DE", "NA", "FR", "DE")),
    "long_integers": lambda caller: caller.upload(column(10**18 + 1, 10**18 + 2)),
    "suspected_missing": lambda caller: caller.upload(column(*range(30), -999, -999)),
    "second_table": lambda caller: caller.upload(HEADER + ROWS + "\nLast year\n" + HEADER + ROWS),
    # Models
    "levels_pooled": lambda caller: caller.train(features=["shop"], preprocess={"max_levels": 3}),
    "field_ignored": lambda caller: caller.train(features=["b"], model={"quantile": 0.9}),
    "utc_calendar": lambda caller: caller.train(ZONED, features=["weekday(t)"], penalty="none"),
    "overdispersion": lambda caller: caller.train(COUNTS, features=["n"], model={"loss": "poisson"}),
    "few_clusters": lambda caller: caller.train(features=["b"], inference={"cluster": "shop"}),
    "shares_as_classes": lambda caller: caller.train(SHARES, model={"loss": "logistic"}),
    "raw_offset": lambda caller: caller.train(COUNTS, features=[], offset="n", model={"loss": "poisson"}),
    "weights_rescaled": lambda caller: caller.train(target="bought", features=["b"], weight="w"),
    "cv_on_counts": lambda caller: caller.train(features=["b"], weight="w", weight_type="frequency"),
    "target_changed": another_target_under_one_name,
    "column_skipped": lambda caller: caller.train(exclude=["shop"]),
    "rows_left_out": lambda caller: caller.train(target="a", features=["b"]),
    "few_target_values": lambda caller: caller.train(target="w", features=["b"]),
    "penalty_added": lambda caller: caller.train(numeric(20, 5)),
    "collinear": lambda caller: caller.train("x,twice,y\n1,2,1.5\n2,4,2.5\n4,8,3.1\n7,14,6.5\n", penalty="none"),
    "separation": lambda caller: caller.train("x,y\n1.5,no\n2,no\n4,no\n7,yes\n8,yes\n11,yes\n", penalty="none"),
    "not_converged": lambda caller: caller.train(features=FEATURES, solver={"type": "gd", "max_iterations": 1}),
    "leakage": lambda caller: caller.train(messy() | {"y_in_cents": 100 * messy()["y"]}, features=["y_in_cents", "b"]),
    "nonlinear": lambda caller: caller.train(
        {"x": range(200), "y": [(x - 80) ** 2 + x % 7 * 300 for x in range(200)]}, features=["x"]
    ),
    "rare_class": lambda caller: caller.train(with_classes(30, 8)),
    "imbalanced": lambda caller: caller.train(with_classes(200, 12)),
    "probabilities_reweighted": lambda caller: caller.train(target="bought", features=["a"], class_weight="balanced"),
    "no_better_than_baseline": lambda caller: caller.train(numeric(100, 3, signal=0)),
    "lambda_at_edge": lambda caller: caller.train(features=["a"], penalty={"type": "ridge", "lambda": [10, 100]}),
    "cv_optimistic": lambda caller: caller.train(features=FEATURES, penalty="lasso", cv={"nested": False}),
    "pooled_auc_biased": lambda caller: caller.train(with_classes(12, 12), cv="loo"),
    "test_set_reused": scored_twice_on_the_same_test_rows,
    "not_tested": lambda caller: retrained(caller, "untested", {"x": [0.5, 1], "y": [0.5, 1.5]}),
    "worse_than_champion": lambda caller: retrained(caller, "worse", line(-5, 1)),
    "alias_moved": promoted_after_somebody_deleted_the_alias,
    # Predictions
    "imputed": lambda caller: caller.predict(a=None),
    "unseen_level": lambda caller: caller.predict(colour="pink"),
    "extrapolation": lambda caller: caller.predict(a=1000),
    "not_predicted": lambda caller: caller.predict(caller.model(preprocess={"missing": "drop"}), a=None),
    "unequal_spread": exact_intervals_for_a_growing_spread,
    "no_std_errors": lambda caller: caller.train(features=["b"], penalty="ridge"),
    "few_rows": lambda caller: caller.train(ONE_ODD_ROW, inference={"covariance": "hc1"}, cv="none"),
    "miscalibrated": lambda caller: caller.train(LATE_RISE, features=[], split={"test": 0.2, "time": "t"}),
    "errors_too_small": lambda caller: caller.train(GROUPED, features=["x"], cv={"type": "group", "column": "g"}),
    "wild_row": lambda caller: caller.train(ONE_WILD_CELL, features=["x", "z"], penalty="ridge"),
    "training_rows_unknown": compared_with_an_import,
    "ambiguous_term": lambda caller: caller.train(features=["cut(b, 3)"]),
    "groups_unknown": grouped_by_what_a_log_lacks,
    "uneven_split": lambda caller: caller.train(TWO_TIMES, features=[], split={"time": "t", "test": 0.2}, cv="none"),
    "model_chosen": lambda caller: caller.train(features=["b"], model="auto"),
    "copied_rows": lambda caller: caller.train({name: np.tile(cells, 4) for name, cells in numeric(50, 2).items()}),
    "many_levels": lambda caller: caller.train(MANY_SHOPS),
    "known_levels": lambda caller: caller.train(features=["random(shop)"]),
    "words_unused": lambda caller: caller.train(reviews(400, signal=0), features=["x", "words(text)"]),
    "flattened": lambda caller: caller.train(
        numeric(300, 2), model="additive", monotone={"x0": "decreasing"}, cv="none"
    ),
    "not_estimable": a_row_that_breaks_a_dependence,
    "unit_differs": a_file_without_its_percent_signs,
    "bad_row": lambda caller: caller.post(
        "/predict", model=caller.regression, rows=[caller.row | {"a": "five"}], skip_bad_rows=True
    ),
    # Evaluations
    "degraded": lambda caller: watched(caller, "degrading"),
    "loss_not_judged": lambda caller: watched(caller, "unjudged", cv="none"),
    "training_rows": lambda caller: caller.post("/compare", models=[caller.regression, caller.model()]),
    "parameters_differ": lambda caller: caller.post(
        "/compare", metric="huber", models=[caller.model(model={"loss": "huber", "delta": delta}) for delta in (1, 2)]
    ),
    "unweighted": evaluated_without_its_weights,
    "where_unknown": outcomes_without_what_where_needs,
    "not_probabilities": lambda caller: caller.post("/evaluate", y_true=[0, 1, 0, 1], y_score=[-2, 3, 0.5, 1.5]),
}


@pytest.mark.parametrize("code", PROVOCATIONS)
def test_a_request_provokes(caller, code):
    reply = ok(PROVOCATIONS[code](caller))
    # An analysis has its warnings in its result.
    messages = {warning["code"]: warning["message"] for warning in reply.get("result", reply)["warnings"]}
    assert messages.get(code), messages
