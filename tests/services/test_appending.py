"""Appending to a dataset: how the new rows are read, and what becomes of the parts."""

import hashlib
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from app.jobs import queue
from app.services import operations
from app.services.datasets import adding, datasets, job, names, parts
from app.services.models import registry
from app.services.predictions.inputs import StoredDataset
from app.spec.columns import ColumnSchema
from app.spec.reading import ReadOptions, TableLimits
from app.tables import grown_profile
from app.tables.formats import detection
from tests.service import as_csv
from tests.services.support import on_sqlite_only, open_in, page, refusal, run_jobs, shown, train, upload

NAME = "table.csv"


def queue_append(context, earlier, text, name=None, **options):
    with context.scratch.folder() as folder:
        (folder / "upload").write_text(text)
        file = datasets.ReceivedFile(folder / "upload", "new.csv", len(text), hashlib.sha256(text.encode()).hexdigest())
        return adding.add_file(context, file, name, ReadOptions(**options), None, earlier)


def append(context, earlier, text, **options):
    dataset = queue_append(context, earlier, text, **options)
    run_jobs(context)
    datasets.raise_if_failed(context, dataset)
    return dataset


def cells(context, dataset, name="x"):
    return [row[name] for row in page(context, dataset, 0, 1000)["items"]]


def folders(context):
    return {name.partition("/")[0] for name in context.files.names()}


@on_sqlite_only
@pytest.mark.parametrize(
    ("old", "options", "new", "expected"),
    [
        (["01000", "01001"], {}, ["20095", "01000"], ["01000", "01001", "20095", "01000"]),
        (["25/12/2023"], {}, ["03/04/2024"], ["2023-12-25", "2024-04-03"]),
        (["12/25/2023"], {}, ["03/04/2024"], ["2023-12-25", "2024-03-04"]),
        (["2024-01-01T10:00+02:00"], {}, ["2024-07-01T10:00+03:00"], ["2024-01-01T08:00:00", "2024-07-01T07:00:00"]),
        (["1,5", "2,25"], {}, ["1,250"], [1.5, 2.25, 1.25]),
        ([1, 2], {}, [2.5, "NA"], [1, 2, 2.5, None]),
        ([2**53 + 1], {"types": {"x": "numeric"}}, [2**53 + 3], [2**53 + 1, 2**53 + 3]),
        ([5, -999], {"na_values": ["-999"]}, [-999, 6], [5, None, None, 6]),
        (["Yes", "No"], {}, ["YES", "no"], ["Yes", "No", "Yes", "No"]),
        (["Red"], {"fold_case": True}, ["RED", "Blue", "Blue", "BLUE"], ["Red", "Red", "Blue", "Blue", "Blue"]),
        (["true", "false"], {}, [1, "no"], [True, False, True, False]),
    ],
)
def test_new_rows_keep_the_first_reading(context, old, options, new, expected):
    first = upload(context, "x;n\n" + "".join(f"{cell};1\n" for cell in old), **options)
    grown = append(context, first, "N;X\n" + "".join(f"2;{cell}\n" for cell in new))
    assert cells(context, grown) == expected
    assert cells(context, first) == expected[: len(old)]


@on_sqlite_only
def test_a_first_na_is_missing_among_labels_unless_it_was_a_level(context):
    first = upload(context, "x,country,n\na,NA,1\nb,FR,2\n")
    grown = append(context, first, "x,country,n\nNA,NA,NA\n")
    assert page(context, grown, 2, 1)["items"] == [{"x": None, "country": "NA", "n": None}]


@on_sqlite_only
def test_fractions_may_begin_after_the_first_batch(context, monkeypatch):
    monkeypatch.setattr(detection, "rows_per_group", lambda n_columns: 2)
    grown = append(context, upload(context, "x\n1\n"), "x\n2\n3\n4.5\n5\n6\n")
    assert cells(context, grown) == [1, 2, 3, 4.5, 5, 6]


@on_sqlite_only
@pytest.mark.parametrize(
    ("text", "options", "code", "field"),
    [
        ("colour,size\nred,1\n", {}, "columns_differ", "x"),
        ("x,grade,more\n1,low,2\n", {}, "columns_differ", "more"),
        ("x,grade\nred,low\n3,low\n", {}, "wrong_type", "x"),
        ("x,grade\n" + "1,low\n" * 50 + "1,top\n", {}, "wrong_type", "grade"),
        ("x,grade\n1,low\n", {"types": {"x": "categorical"}}, "wrong_type", "types"),
    ],
)
def test_columns_that_do_not_fit_are_refused_and_the_name_stays_good(context, text, options, code, field):
    first = upload(context, "x,grade\n1,high\n2,low\n", types={"grade": ["low", "high"]})
    failed = queue_append(context, NAME, text, **options)
    run_jobs(context)
    error = datasets.show(context, failed).error
    assert (error.status, error.code, error.field) == (422, code, field)
    assert names.find_id(context, NAME) == first


@on_sqlite_only
def test_a_stray_cell_and_a_repeated_file_are_warned_of(context):
    text = "x\n" + "1\n" * 30 + "one\n2\n"
    grown = append(context, append(context, upload(context, "x\n1\n2\n"), text), text)
    warnings = {each["code"]: each["rows"] for each in shown(datasets.show(context, grown))["warnings"]}
    assert warnings == {"unparsed_values": [30], "appended_twice": None}


@on_sqlite_only
@pytest.mark.parametrize("name", [None, "its own"])
def test_a_failed_append_can_be_read_again_and_a_finished_one_cannot(context, name):
    upload(context, "x\n1\n")
    failed = queue_append(context, NAME, "x\nnone\n2\n", name)
    run_jobs(context)
    again = adding.add_again(context, failed, None, ReadOptions(na_values=["none"]), None)
    run_jobs(context)
    assert (cells(context, again), datasets.name_of(context, again)) == ([1, None, 2], name or NAME)
    assert refusal(adding.add_again, context, again, None, ReadOptions(), None) == "several_parts"


def months():
    """The second is the first to have a level, a blank, an NA, a fraction and a second value of `site`."""
    chance = np.random.default_rng(0)
    x = chance.integers(0, 50, 330).astype(object)
    shop = chance.choice([f"s{number}" for number in range(25)], 330).astype(object)
    grade = chance.choice(["low", "mid", "high"], 330)
    y = x.astype(float) + 5 * (grade == "high") + chance.normal(size=330)
    x[300:304] = "", "NA", 2.5, 400
    shop[305:315] = ["new"] * 8 + ["NA", ""]
    table = {"n": range(330), "x": x, "shop": shop, "grade": grade, "site": [1] * 310 + [2] * 20, "y": y}
    spans = slice(300), slice(300, 320), slice(320, None), slice(None)
    return [as_csv({name: list(column)[rows] for name, column in table.items()}) for rows in spans]


@on_sqlite_only
@pytest.mark.parametrize("is_large", [False, True])
def test_appended_months_give_the_profile_and_the_model_of_the_glued_file(context, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(grown_profile, "SMALL_TABLE", 0)
    first, second, third, whole = months()
    types = {"grade": ["low", "mid", "high"]}
    glued = upload(context, whole, types=types)
    grown = append(context, append(context, upload(context, first, types=types), second), third)
    models = [train(context, each, preprocess={"missing": "median"}, cv={"folds": 3}) for each in (grown, glued)]
    run_jobs(context)

    ours, theirs = (shown(datasets.show(context, each)) for each in (grown, glued))
    assert ours["n_profiled"] == (300 if is_large else None)
    exact = ["n_missing", "whole", "counter", "mean", "std", "min", "max"]
    for column, expected in zip(ours["columns"], theirs["columns"], strict=True):
        assert [column[name] for name in exact] == pytest.approx([expected[name] for name in exact])
        assert column == expected or (is_large and column["name"] != "grade")
    ours, theirs = (shown(registry.show(context, each)) for each in models)
    estimates = [{each["term"]: each["estimate"] for each in model["coefficients"]} for model in (ours, theirs)]
    assert estimates[0] == pytest.approx(estimates[1], rel=1e-8)
    assert ours["metrics"]["cv"]["rmse"] == pytest.approx(theirs["metrics"]["cv"]["rmse"])
    assert ours["inputs"] == theirs["inputs"]


@on_sqlite_only
def test_a_large_table_is_not_read_until_it_has_grown_by_a_quarter(context, monkeypatch):
    monkeypatch.setattr(grown_profile, "SMALL_TABLE", 0)
    first = upload(context, "x,kind\n" + "1,a\n" * 10)
    run_jobs(context)
    table = Path(context.files.path(datasets.find_ready(context, first).parts[0].table))
    aside = table.rename(table.with_name("aside"))
    grown = append(context, first, "x,kind\n2,b\n3,b\n")
    aside.rename(table)
    profile = datasets.find_ready(context, append(context, grown, "x,kind\n4,c\n")).profile
    assert (profile.n_profiled, profile.columns[0].n_unique) == (None, 4)


@on_sqlite_only
def test_a_model_of_other_types_reads_each_part_from_its_own_file(context, tmp_path):
    grown = append(context, upload(context, "x,n\n1.0,1\n2.50,2\n"), "n|x\n3|3.10\n", delimiter="|")
    rows = StoredDataset(datasets.find_ready(context, grown), context.files, tmp_path, TableLimits())
    batches = list(rows.read([ColumnSchema(name="x", type="categorical")]))
    assert [(batch.first_row, batch.columns["x"].to_pylist()) for batch in batches] == [
        (0, ["1.0", "2.50"]),
        (2, ["3.10"]),
    ]


def test_a_part_goes_with_the_last_dataset_that_holds_it(new_context):
    context = new_context(orphan_seconds=0)
    first = upload(context, "x\n1\n")
    second = append(context, first, "x\n2\n")
    third = append(context, second, "x\n3\n")
    branch = append(context, first, "x\n4\n")
    assert [parts.shared_rows(context, third, each) for each in (first, second, third, branch)] == [1, 2, 3, 1]

    for deleted in (first, second):
        datasets.delete(context, deleted)
    operations.clean_up(context)
    assert (cells(context, third), cells(context, branch)) == ([1, 2, 3], [1, 4])
    assert (parts.shared_rows(context, third, second), names.newest_version(context, second)) == (2, branch)

    datasets.delete(context, third)
    assert (folders(context), cells(context, branch)) == ({first, branch}, [1, 4])
    datasets.delete(context, branch)
    assert (folders(context), names.newest_version(context, first)) == (set(), None)


def test_appends_to_one_name_at_once_lose_no_rows_even_if_one_fails(new_context):
    context = new_context()
    first = upload(context, "x\n0\n")
    texts = [f"x\n{number}\n" for number in range(1, 7)]
    texts.insert(3, "other\n9\n")
    with ThreadPoolExecutor(len(texts)) as pool:
        list(pool.map(lambda text: queue_append(new_context(), NAME, text), texts))
    assert refusal(datasets.delete, context, first) == "in_use"
    run_jobs(context)
    assert sorted(cells(context, names.find_id(context, NAME))) == list(range(7))


def test_an_append_waits_for_the_one_before_a_cancelled_one(new_context):
    context = new_context()
    upload(context, "x\n0\n")
    run_jobs(context)
    first, cancelled, last = (queue_append(context, NAME, f"x\n{number}\n") for number in (1, 2, 3))
    datasets.cancel(context, cancelled)
    with context.database.read() as connection:
        assert connection.execute(queue.next_job(context.database.clock, ["datasets"], [first])).all() == []
    datasets.delete(context, cancelled)
    run_jobs(context)
    assert cells(context, last) == [0, 1, 3]


def test_two_versions_deleted_at_once_leave_no_file(new_context):
    context = new_context(orphan_seconds=0)
    versions = [upload(context, "x\n0\n")]
    for _ in range(3):
        versions.append(append(context, NAME, "x\n1\n"))
    with ThreadPoolExecutor(len(versions)) as pool:
        list(pool.map(lambda dataset: datasets.delete(context, dataset), versions))
    operations.clean_up(context)
    assert folders(context) == set()


@on_sqlite_only
def test_a_backup_holds_the_parts_of_deleted_versions(context, tmp_path, tmp_path_factory):
    first = upload(context, "x\n1\n")
    second = append(context, NAME, "x\n2\n")
    datasets.delete(context, first)
    backup = tmp_path_factory.mktemp("backup")
    with closing(sqlite3.connect(tmp_path / "betahat.sqlite")) as database:
        database.execute("VACUUM INTO ?", [str(backup / "betahat.sqlite")])
    append(context, NAME, "x\n3\n")
    shutil.copytree(tmp_path / "files", backup / "files")

    with open_in(backup, orphan_seconds=0) as restored:
        operations.clean_up(restored)
        assert (cells(restored, names.find_id(restored, NAME)), folders(restored)) == ([1, 2], {first, second})


def test_an_append_fails_whole_if_its_earlier_rows_are_deleted_under_it(context, monkeypatch):
    """Only the append before it is held against deletion, and here that one fails."""
    first = upload(context, "x\n1\n")
    failed = queue_append(context, NAME, "other\n2\n")
    orphan = queue_append(context, NAME, "x\n3\n")
    keep = job.keep_appended

    def keep_then_delete(*arguments):
        columns = keep(*arguments)
        datasets.delete(context, first)
        return columns

    monkeypatch.setattr(job, "keep_appended", keep_then_delete)
    run_jobs(context)
    assert datasets.show(context, orphan).error.code == "not_found"
    assert sorted(context.files.names()) == [f"{failed}/source", f"{orphan}/source"]
