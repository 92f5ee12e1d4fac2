"""The OpenAPI document, and what a server loads."""

import subprocess
import sys


def test_every_operation_has_a_summary_a_typed_reply_and_an_example(sqlite_service):
    document = sqlite_service.get("/openapi.json")
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            status, reply = next(iter(operation["responses"].items()))
            assert operation["summary"], (method, path)
            for content in reply["content"].values() if status != "204" else ():
                assert content["schema"], (method, path)
            assert status == "204" or any("example" in c for c in reply["content"].values()), (method, path)


def test_a_server_loads_no_solver_or_plotting_library_to_start():
    loaded = subprocess.check_output([sys.executable, "-c", "import sys, app.main; print(*sys.modules)"], text=True)
    assert not {"numba", "sklearn", "matplotlib", "distributed"} & set(loaded.split())
