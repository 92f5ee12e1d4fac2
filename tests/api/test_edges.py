"""Bodies that are cheap to send and dear to read, negotiated replies, and a prefix that looks like a route."""

import asyncio
import gzip
import json
import tracemalloc

import pytest
from fastapi import Request

from app.api.bodies import BoundedBody
from app.errors import Invalid
from app.scoring.requests.binary_tensors import fill_inputs
from app.spec.inference_protocol import InferRequest
from tests.scoring.support import load
from tests.service import CHURN, CHURN_ROW, Service, ok

EMPTY_MEMBERS = gzip.compress(b"") * 200_000


def test_a_chunk_of_many_gzip_members_is_unpacked_in_one_step():
    async def receive():
        return {"type": "http.request", "body": EMPTY_MEMBERS + gzip.compress(b"a") * 1000}

    request = Request({"type": "http", "headers": [(b"content-encoding", b"gzip")]}, receive)
    body = BoundedBody(request, 2**30, "limit")
    assert (asyncio.run(body.next_chunk()), body.more) == (b"a" * 1000, False)


@pytest.mark.parametrize("headers", [{"Content-Encoding": "gzip"}, {}], ids=["as a coding", "as a file"])
def test_a_table_among_empty_gzip_members_is_read(sqlite_service, headers):
    content = gzip.compress(b"x,y\n1,2\n") + EMPTY_MEMBERS + gzip.compress(b"3,4\n")
    assert ok(sqlite_service.http.post("/datasets?wait=100", content=content, headers=headers), 201)["n_rows"] == 2


@pytest.mark.parametrize(("datatype", "shape"), [("UINT8", [1, 2]), ("BYTES", [1, 2]), ("UINT8", [1, 2**22])])
def test_a_misshapen_binary_tensor_is_refused_before_it_is_decoded(datatype, shape):
    raw, model = bytes(2**22), load().model
    tensor = {"name": "all", "datatype": datatype, "shape": shape, "parameters": {"binary_data_size": len(raw)}}
    request = InferRequest.model_validate_json(json.dumps({"inputs": [tensor]}))
    tracemalloc.start()
    try:
        with pytest.raises(Invalid, match="has shape"):
            fill_inputs(model, request, raw)
        assert tracemalloc.get_traced_memory()[1] < len(raw)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("engine_name", ["sqlite"])
@pytest.mark.parametrize("accept", ["text/csv", "application/json"])
def test_negotiated_replies_vary_by_accept(service, churn, accept):
    headers, path = {"Accept": accept}, f"/models/{churn['id']}"
    for reply in (
        service.http.get(f"{path}/coefficients", headers=headers),
        service.http.post(f"{path}/predict", json={"rows": [CHURN_ROW]}, headers=headers),
        service.http.post(f"{path}/predict", files={"file": CHURN.read_bytes()}, headers=headers),
    ):
        assert (reply.headers["content-type"].partition(";")[0], reply.headers["vary"]) == (accept, "Accept")
    assert "vary" not in service.http.get(path, headers=headers).headers


@pytest.mark.parametrize("passed_on", ["", "/models"], ids=["prefix taken off", "prefix passed on"])
def test_a_prefix_hides_no_route(under_models, passed_on):
    http = under_models.http
    assert "items" in ok(http.get(f"{passed_on}/models"))
    assert "'absent'" in http.get(f"{passed_on}/models/absent/coefficients").json()["detail"]
    assert "'health'" in http.delete(f"{passed_on}/models/health").json()["detail"]
    assert http.get(f"{passed_on}/").headers["content-type"].startswith("text/html")
    assert http.get(f"{passed_on}/models", headers={"Authorization": ""}).status_code == 401


@pytest.fixture(scope="module")
def under_models(tmp_path_factory):
    idle = {"training_workers": 0, "upload_workers": 0}
    with Service(tmp_path_factory.mktemp("prefix"), root_path="/models", api_key="secret", **idle) as service:
        yield service
