"""One module per resource, each with a `router` that `main.py` lists. Handlers that are not `async` run in threads."""
