"""The docs page's examples, run in the order in which it shows them."""


def run_examples(service, **bodies):
    """Yields each operation's id and its reply, which must be a success. `bodies` replace an operation's examples."""
    document = service.get("/openapi.json")
    sections = [tag["name"] for tag in document["tags"]]
    listed = [(path, *each) for path, operations in document["paths"].items() for each in operations.items()]
    for path, method, operation in sorted(listed, key=lambda each: sections.index(each[2]["tags"][0])):
        name = operation["operationId"]
        url = path.format_map({each["name"]: each.get("example") for each in operation.get("parameters", ())})
        # The page opens on the first content type.
        content = next(iter(operation.get("requestBody", {}).get("content", {}).values()), None)
        examples = [example["value"] for example in content["examples"].values()] if content else [None]
        for body in [bodies[name]] if name in bodies else examples:
            reply = service.http.request(method, url, json=body)
            assert reply.status_code in (200, 201, 204), (name, reply.text)
            yield name, reply
