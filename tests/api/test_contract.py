"""The OpenAPI document."""


def test_every_operation_has_a_summary_a_typed_reply_and_an_example(sqlite_service):
    document = sqlite_service.get("/openapi.json")
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            status, reply = next(iter(operation["responses"].items()))
            assert operation["summary"], (method, path)
            for content in reply["content"].values() if status != "204" else ():
                assert content["schema"], (method, path)
            assert status == "204" or any("example" in c for c in reply["content"].values()), (method, path)
