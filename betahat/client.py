"""Train, predict and read a model from Python."""

import re
from collections import defaultdict
from typing import Any, Self
from urllib.parse import quote

from rich.console import RenderableType

from betahat import frames, summary
from betahat.errors import warn_of
from betahat.summary import JsonObject
from betahat.transport import Transport

Data = Any
"""A file's path, a data frame (pandas, Polars, Arrow), a dict of columns, a list of rows, or a dataset's id."""


class Client:
    def __init__(self, url: str | None = None, api_key: str | None = None, *, progress: bool | None = None) -> None:
        """By default from BETAHAT_URL and BETAHAT_API_KEY, with progress bars in a terminal or a notebook."""
        self.transport = Transport(url, api_key, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.transport.http.close()

    def upload(self, data: Data, **options: Any) -> str:
        """Stores a table to train on many times, and gives its id. `options` are `name` and the reading options."""
        started = self.transport.upload("/datasets", frames.as_file(data), options, params={"wait": 0})
        dataset = self.transport.follow("datasets", started.json())
        warn_of(dataset["warnings"])
        return dataset["id"]

    def train(
        self, data: Data, target: str | None = None, *, options: JsonObject | None = None, **spec: Any
    ) -> "Model":
        """Waits for the model. Keywords are the spec's fields, and `options` say how to read a file."""
        spec |= {"target": target} if target else {}
        if _is_stored(data, options):
            started = self.transport.send("POST", "/models", json=spec | {"dataset": data}, params={"wait": 0})
        else:
            fields = {**(options or {}), "spec": spec}
            started = self.transport.upload("/models", frames.as_file(data), fields, params={"wait": 0})
        model = self.transport.follow("models", started.json())
        warn_of(model["warnings"])
        return Model(self, model, frames.library_of(data))

    def model(self, ref: str) -> "Model":
        """A stored one, by its id, `name:3`, `name@alias` or `name`."""
        found = self.transport.follow("models", self.get(f"/models/{quote(ref, safe='')}"), cancels=False)
        return Model(self, found, frames.library_of(None))

    def predict(self, ref: str, data: Data, *, options: JsonObject | None = None, **asked: Any) -> Any:
        """A table with a row for each of `data`. Keywords are those of `/predict`, such as `interval` and `keep`."""
        return self._predict(ref, data, options, asked, frames.library_of(data))

    def get(self, path: str, **query: Any) -> Any:
        """Any other route's JSON, such as `get("/models/churn/roc")`."""
        return self.transport.send("GET", path, params=query or None).json()

    def post(self, path: str, **body: Any) -> Any:
        """Such as `post("/compare", models=["churn:2", "churn:1"])`."""
        return self.transport.send("POST", path, json=body).json()

    def put(self, path: str, **body: Any) -> Any:
        return self.transport.send("PUT", path, json=body).json()

    def _predict(self, ref: str, data: Data, options: JsonObject | None, asked: JsonObject, library: str) -> Any:
        asked = asked | {"model": ref}
        if _is_stored(data, options):
            reply = self.transport.send("POST", "/predict", json=asked | {"dataset": data}).json()
        else:
            reply = self.transport.upload("/predict", frames.as_file(data), (options or {}) | asked).json()
        warn_of(reply["warnings"], depth=2)
        table = frames.as_frame(frames.prediction_columns(reply), library)
        # With the same index, it can be joined to the rows that it is for.
        return table.set_axis(data.index) if type(data).__module__.startswith("pandas") else table


class Model:
    """A trained model. It prints as its summary, and `json` has all that the service says of it."""

    def __init__(self, client: Client, json: JsonObject, library: str) -> None:
        self._client = client
        self._library = library
        self.json = json
        self.id: str = json["id"]
        self.metrics: JsonObject = json["metrics"]

    def predict(self, data: Data, *, options: JsonObject | None = None, **asked: Any) -> Any:
        """As `Client.predict`."""
        return self._client._predict(self.id, data, options, asked, frames.library_of(data, self._library))

    def coefficients(self) -> Any:
        """A table with a row for each term, on the original scale."""
        return frames.as_frame(frames.coefficient_columns(self.json["coefficients"]), self._library)

    def effects(self) -> dict[str, Any]:
        """A table for each curve, label and pair, strongest first. Products of over two inputs have none."""
        by_term = defaultdict(list)
        for item in self._client.get(f"/models/{self.id}/effects")["items"]:
            if item["values"] is not None:
                by_term[item["term"]].append(item)
        return {term: frames.as_frame(frames.effect_columns(own), self._library) for term, own in by_term.items()}

    def __rich__(self) -> RenderableType:
        return summary.of_model(self.json)

    def __repr__(self) -> str:
        return summary.recorded(self).export_text().rstrip()

    def _repr_html_(self) -> str:
        return summary.recorded(self).export_html(inline_styles=True, code_format="<pre>{code}</pre>")


def _is_stored(data: Data, options: JsonObject | None) -> bool:
    stored = isinstance(data, str) and re.fullmatch("ds_[0-9a-f]{24}", data) is not None
    if stored and options:
        raise ValueError("A stored dataset has been read already. Give `options` to `upload`.")
    return stored
