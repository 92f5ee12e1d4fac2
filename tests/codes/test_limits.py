"""The errors of a service with a key, tight limits and no training worker, and bodies that it cannot parse."""

import gzip
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.codes.provoking import confirm, provokes
from tests.servers import wait_until
from tests.service import Service, ok

TABLE = "x,y\n1,2.5\n2,5.5\n3,5.1\n"
LIMITS = {
    "max_upload_bytes": 20_000,
    "max_unpacked_bytes": 50_000,
    "max_json_bytes": 5_000,
    "max_cell_bytes": 500,
    "max_columns": 10,
    "max_queued_jobs": 1,
}
FILES_OVER_A_LIMIT = {
    "body_too_large": "x,y\n" + "1,2\n" * 6_000,
    "unpacked_too_large": gzip.compress(b"x,y\n" + b"1,2\n" * 20_000),
    "json_too_large": "[" + '{"x": 1},' * 1_000 + '{"x": 1}]',
    "cell_too_large": TABLE + f"{'long' * 200},4\n",
    "too_many_columns": "a,b,c,d,e,f,g,h,i,j,k\n1,2,3,4,5,6,7,8,9,10,11\n",
}

FORM_TYPE = "multipart/form-data; boundary=edge"
FORM = f'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n{TABLE}\r\n--edge--\r\n'
MALFORMED_FORMS = {
    "cut short in the file": (FORM_TYPE, FORM[:-20], "ends before its last boundary"),
    "cut short in a header": (FORM_TYPE, FORM[:30], "ends before its last boundary"),
    "empty": (FORM_TYPE, "", "ends before its last boundary"),
    "no boundary": ("multipart/form-data", FORM, "no valid boundary"),
    "wrong boundary": ("multipart/form-data; boundary=other", FORM, "does not follow its boundary"),
    "a bare file": (FORM_TYPE, TABLE, "ends before its last boundary"),
    "two files": (FORM_TYPE, FORM.removesuffix("--edge--\r\n") + FORM, "more than one `file`"),
}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("strict"), api_key="secret", training_workers=0, **LIMITS) as service:
        yield service


def holdings(service):
    return service.get("/datasets"), service.get("/models"), sorted(service.data_dir.glob("files/*/*"))


def scratch_files(service):
    return list(service.data_dir.glob("scratch/*/*/*"))


@pytest.mark.parametrize("code", FILES_OVER_A_LIMIT)
def test_a_file_over_a_limit(strict, code):
    confirm(strict.http.post("/datasets?wait=100", content=FILES_OVER_A_LIMIT[code]), code)


@provokes("key_required", "invalid_key")
def test_no_key_or_a_wrong_one(strict):
    confirm(httpx.get(f"{strict.url}/models", trust_env=False), "key_required")
    confirm(strict.http.get("/models", headers={"Authorization": "Bearer wrong"}), "invalid_key")


@provokes("not_ready", "in_use", "queue_full", "cancelled")
def test_a_model_that_waits_for_a_worker(strict):
    spec = {"dataset": strict.upload(TABLE)["id"], "target": "y"}
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(strict.http.post, "/models?wait=60", json=spec)
        wait_until(lambda: strict.get("/models")["items"], "the model to be queued")
        model = strict.get("/models")["items"][0]["id"]
        confirm(strict.http.post("/predict", json={"model": model, "rows": [{"x": 1}]}), "not_ready")
        confirm(strict.http.delete(f"/datasets/{spec['dataset']}"), "in_use")
        confirm(strict.http.post("/models", json=spec), "queue_full")
        strict.post(f"/models/{model}/cancel")
        confirm(waiting.result(), "cancelled")


@provokes("storage_unavailable")
def test_a_storage_directory_that_has_gone(strict):
    files = strict.data_dir / "files"
    elsewhere = files.rename(files.with_name("elsewhere"))
    reply = strict.http.get("/ready")
    elsewhere.rename(files)
    confirm(reply, "storage_unavailable")
    ok(strict.http.get("/ready"))


def test_the_form_that_the_malformed_ones_come_from_is_sound(strict):
    assert ok(strict.http.post("/datasets?wait=100", content=FORM, headers={"Content-Type": FORM_TYPE}))["n_rows"] == 3


@provokes("invalid_form")
@pytest.mark.parametrize("path", ["/datasets", "/models?target=y", "/predict?model=any"])
@pytest.mark.parametrize("fault", MALFORMED_FORMS)
def test_a_malformed_form_is_explained_and_leaves_nothing(strict, path, fault):
    content_type, body, explanation = MALFORMED_FORMS[fault]
    before = holdings(strict)
    reply = strict.http.post(path, content=body, headers={"Content-Type": content_type})
    assert explanation in confirm(reply, "invalid_form")["detail"]
    assert holdings(strict) == before
    wait_until(lambda: not scratch_files(strict), "scratch files to go")


def test_a_form_whose_sender_hangs_up_leaves_nothing(strict):
    wait_until(lambda: not scratch_files(strict), "earlier scratch files to go")
    before = holdings(strict)
    head = [
        "POST /datasets HTTP/1.1",
        "Host: localhost",
        "Authorization: Bearer secret",
        f"Content-Type: {FORM_TYPE}",
        f"Content-Length: {len(FORM)}",
    ]
    with socket.create_connection(("127.0.0.1", httpx.URL(strict.url).port)) as connection:
        connection.sendall("\r\n".join([*head, "", FORM[:-20]]).encode())
        wait_until(lambda: scratch_files(strict), "the upload to begin")
    wait_until(lambda: not scratch_files(strict), "scratch files to go")
    assert holdings(strict) == before
