"""The Python client through an outage of Postgres, at a full queue, and behind nginx."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from betahat import Client, ServiceError
from tests.servers import Postgres, free_ports, nginx, postgres_binaries, wait_until
from tests.service import CHURN, require
from tests.thorough.support import ENDLESS, SLOW, submit, wait_for_fitting


def test_waiting_rides_out_a_restart_of_postgres_or_names_the_model(start_service):
    require("Postgres", postgres_binaries())
    with closing(Postgres()) as postgres, ThreadPoolExecutor() as threads:
        service = start_service(database_url=postgres.new_database())
        patient, impatient = Client(service.url), Client(service.url, retry_seconds=0)
        # It must outlast the time that Postgres takes to stop.
        slower = SLOW | {"model": SLOW["model"] | {"n_trees": 1000}}
        waiting = threads.submit(patient.train, CHURN, name="slow", **slower)
        wait_until(lambda: service.get("/models")["items"], "the model")
        model = service.get("/models")["items"][0]["id"]
        giving_up = threads.submit(impatient.transport.follow, "models", service.get(f"/models/{model}"))
        wait_for_fitting(service, model)

        postgres.stop()
        with pytest.raises(ServiceError, match=f"Gave up waiting for {model}") as raised:
            giving_up.result(60)
        assert (raised.value.code, raised.value.status, raised.value.id) == ("database_unavailable", 503, model)
        uploading = threads.submit(patient.upload, CHURN, name="during")
        time.sleep(2)
        assert not waiting.done()
        assert not uploading.done()

        postgres.start()
        assert waiting.result(120).id == model
        uploaded = uploading.result(60)
        assert [each["id"] for each in service.get("/datasets")["items"] if each["name"] == "during"] == [uploaded]


def test_a_full_queue_is_waited_out(start_service):
    service = start_service(max_queued_jobs=1, training_workers=1)
    dataset = service.upload(CHURN)["id"]
    first = submit(service, dataset, ENDLESS)
    wait_for_fitting(service, first)
    second = submit(service, dataset, ENDLESS)
    with pytest.raises(ServiceError) as raised:
        Client(service.url, retry_seconds=0).train(CHURN, "churned")
    assert raised.value.code == "queue_full"
    with ThreadPoolExecutor() as threads:
        training = threads.submit(Client(service.url).train, CHURN, "churned", name="late")
        time.sleep(1)
        assert not training.done()
        for model in (second, first):
            service.http.post(f"/models/{model}/cancel")
        assert training.result(120).json["version"] == 1


def test_nginxs_own_refusals_keep_their_status(start_service, tmp_path):
    require("nginx")
    service = start_service(api_key="secret")
    (port,) = free_ports(1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"""
            listen 127.0.0.1:{port};
            location / {{ proxy_pass {service.url}; }}
            location /silent/ {{ proxy_pass http://127.0.0.1:{silent.getsockname()[1]}; proxy_read_timeout 200ms; }}
        """
        with nginx(tmp_path, server):
            client = Client(f"http://127.0.0.1:{port}", "secret")
            model = client.train(CHURN, "churned")

            large = tmp_path / "large.csv"
            large.write_bytes(CHURN.read_bytes() * 2000)
            with pytest.raises(ServiceError, match="client_max_body_size") as raised:
                model.predict(large)
            assert raised.value.status == 413

            with pytest.raises(ServiceError, match="proxy_read_timeout") as raised:
                Client(f"http://127.0.0.1:{port}/silent", "secret").predict(model.id, CHURN)
            assert raised.value.status == 504
