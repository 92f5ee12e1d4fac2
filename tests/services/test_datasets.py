import pyarrow as pa
import pyarrow.parquet as pq

from app.services.datasets import adding, datasets
from app.services.datasets.importing import import_table
from app.services.models import registry
from app.services.records import Paging
from app.spec.reading import ReadOptions
from tests.services.support import on_sqlite_only, page, refusal, run_jobs, shown, train, upload


def test_an_upload_is_queued_then_read_then_paged(context):
    dataset = upload(context, "a,b\n1,x\n2,y\n3,x\n")
    assert shown(datasets.show(context, dataset))["n_rows"] is None
    assert refusal(datasets.find_ready, context, dataset) == "not_ready"

    run_jobs(context)
    reply = shown(datasets.show(context, dataset))
    assert (reply["status"], reply["name"], reply["n_rows"], reply["n_columns"]) == ("ready", "table.csv", 3, 2)
    assert page(context, dataset, 1, 1) == {"items": [{"a": 2, "b": "y"}], "next_cursor": "2"}
    assert page(context, dataset, 2, 1)["next_cursor"] is None


@on_sqlite_only
def test_a_failed_reading_fails_its_model_and_can_be_tried_with_other_options(context):
    failed = upload(context, "x,y\n1,2\n3,4\n", types={"z": "numeric"}, header=False)
    model = train(context, failed)
    run_jobs(context)
    assert refusal(datasets.raise_if_failed, context, failed) == "unknown_column"
    assert registry.show(context, model).error.code == "unknown_column"

    again = adding.add_again(context, failed, None, ReadOptions(types={}), None)
    datasets.delete(context, failed)
    run_jobs(context)
    # `header=False` is kept from the first reading, so the names count as a row.
    assert datasets.find_ready(context, again).profile.n_rows == 3


def test_lists_run_newest_first_through_every_page(context):
    oldest, middle, newest = upload(context), upload(context), upload(context)
    datasets.cancel(context, middle)

    def listed(limit, cursor=None, status=None):
        page = datasets.list_datasets(context, Paging(limit, cursor), status)
        return [item["id"] for item in page["items"]], page["next_cursor"]

    assert listed(2) == ([newest, middle], middle)
    assert listed(2, middle) == ([oldest], None)
    assert listed(2, status="queued") == ([newest, oldest], None)


def test_a_dataset_is_kept_while_a_job_needs_it(context):
    dataset = upload(context)
    model = train(context, dataset)
    assert refusal(datasets.delete, context, dataset) == "in_use"

    registry.cancel(context, model)
    datasets.delete(context, dataset)
    assert context.files.names() == []
    assert refusal(datasets.show, context, dataset) == "not_found"
    assert refusal(train, context, dataset) == "not_found"


@on_sqlite_only
def test_an_import_joins_parts_in_order_and_refuses_unlike_ones(context, tmp_path):
    folder = tmp_path / "parts"
    folder.mkdir()
    pq.write_table(pa.table({"x": [3.5]}), folder / "b.parquet")
    pq.write_table(pa.table({"x": [1.5, 2.5]}), folder / "a.parquet")
    arguments = context, folder, "parts", ReadOptions(), lambda share, stage: None
    dataset = import_table(*arguments)
    assert [row["x"] for row in page(context, dataset, 0, 10)["items"]] == [1.5, 2.5, 3.5]

    pq.write_table(pa.table({"y": [1]}), folder / "c.parquet")
    assert refusal(import_table, *arguments) == "unreadable_file"


@on_sqlite_only
def test_an_import_takes_hive_partitions_and_parts_in_their_numeric_order(context, tmp_path):
    parts = [
        "year=2023/city=S%C3%A3o/part-2",
        "year=2023/city=S%C3%A3o/part-10",
        "year=2024/city=__HIVE_DEFAULT_PARTITION__/part-0",
        "_delta_log/0",
    ]
    for number, part in enumerate(parts):
        path = tmp_path / "parts" / f"{part}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"x": [number]}), path)
    dataset = import_table(context, tmp_path / "parts", "parts", ReadOptions(), lambda share, stage: None)
    rows = [tuple(row.values()) for row in page(context, dataset, 0, 10)["items"]]
    assert rows == [(0, 2023, "São"), (1, 2023, "São"), (2, 2024, None)]
