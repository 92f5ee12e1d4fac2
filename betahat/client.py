"""Train, predict and read a model from Python."""

import re
from collections import defaultdict
from functools import partial
from typing import Any, Self
from urllib.parse import quote

from betahat import display, frames, summary, uploads
from betahat.errors import warn_of
from betahat.logs import Log, log_path
from betahat.tables import Categories
from betahat.transport import RETRY_SECONDS, Transport
from betahat.values import JsonObject, plain, with_column_names, with_nulls

Data = Any
"""A file's path, a data frame (pandas, Polars, Arrow), an array, a dict, a list of rows, a row, or a dataset's id."""
_PAGE = 10_000


class Client:
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        progress: bool | None = None,
        retry_seconds: float = RETRY_SECONDS,
    ) -> None:
        """By default from BETAHAT_URL and BETAHAT_API_KEY, with progress bars in a terminal or a notebook.

        A request goes on trying for `retry_seconds` while the service is busy or has an outage.
        """
        self.transport = Transport(url, api_key, progress, retry_seconds)
        self._categories: dict[str, dict[str, Categories]] = {}
        """Of each frame that was uploaded, by its dataset's id."""
        self._classes: dict[str, Categories] = {}
        """Of each target that was a category, by its model's id."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.transport.http.close()

    def upload(self, data: Data, **options: Any) -> str:
        """Stores a table to train on many times, and gives its id. `options` are `name` and the reading options."""
        dataset, categories = self._create("datasets", data, options, {})
        self._categories[dataset["id"]] = categories
        warn_of(dataset["warnings"])
        return dataset["id"]

    def append(self, dataset: str, data: Data, **options: Any) -> str:
        """The id of a new dataset, with the rows of `dataset` (an id, or a name for its newest) and then these."""
        file, _ = uploads.as_upload(data)
        started = self.transport.upload("/datasets", file, options | {"append_to": dataset}, params={"wait": 0})
        grown = self.transport.follow("datasets", started.json())
        self._categories[grown["id"]] = self._categories.get(grown["append_to"], {})
        warn_of(grown["warnings"])
        return grown["id"]

    def train(self, data: Data, target: Any = None, *, options: JsonObject | None = None, **spec: Any) -> "Model":
        """Waits for the model. Keywords are the spec's fields, and `options` say how to read a file."""
        spec = with_column_names(spec if target is None else spec | {"target": target})
        if _is_stored(data, options):
            model = self.transport.create("/models", "models", spec | {"dataset": data})
            categories = self._categories.get(data, {})
        else:
            model, categories = self._create("models", data, options or {}, {"spec": spec})
        if classes := categories.get(model["spec"]["target"]):
            self._classes[model["id"]] = classes
        warn_of(model["warnings"])
        return Model(self, model, frames.library_of(data))

    def retrain(self, ref: str, **asked: Any) -> "Model":
        """The next version, trained on new rows. Keywords are those of the route, such as `dataset` and `promote`."""
        model = self.transport.create(f"/models/{quote(ref, safe='')}/retrain", "models", asked)
        warn_of(model["warnings"])
        return Model(self, model, frames.library_of(None))

    def alias_history(self, name: str, alias: str) -> list[JsonObject]:
        """Each move, the newest first."""
        return self.transport.every_item(f"/aliases/{quote(name, safe='')}/{quote(alias, safe='')}/history")

    def start_log(self, name: str, key: str, **settings: Any) -> Log:
        """Records what the models of this name predict. The other settings are `time` and `keep_days`."""
        return Log(self.transport, self.put(log_path(name), key=key, **settings))

    def log(self, name: str) -> Log:
        return Log(self.transport, self.get(log_path(name)))

    def logs(self) -> list[Log]:
        return [Log(self.transport, item) for item in self.transport.every_item("/logs")]

    def model(self, ref: str) -> "Model":
        """A stored one, by its id, `name:3`, `name@alias` or `name`."""
        found = self.transport.follow("models", self.get(f"/models/{quote(ref, safe='')}"), cancels=False)
        return Model(self, found, frames.library_of(None))

    def predict(self, ref: str, data: Data, *, options: JsonObject | None = None, **asked: Any) -> Any:
        """A table with a row for each of `data`. Keywords are those of `/predict`, such as `interval` and `keep`."""
        return self._predict(ref, data, options, asked, frames.library_of(data))

    def get(self, path: str, **query: Any) -> Any:
        """Any other route's JSON, such as `get("/models/churn/roc")`."""
        return self.transport.send("GET", path, params=plain(query) or None).json()

    def post(self, path: str, **body: Any) -> Any:
        """Such as `post("/compare", models=["churn:2", "churn:1"])`."""
        body |= {field: with_nulls(body[field]) for field in ("rows", "data") if field in body}
        return self.transport.send("POST", path, body=body).json()

    def put(self, path: str, **body: Any) -> Any:
        return self.transport.send("PUT", path, body=body).json()

    def _create(
        self, collection: str, data: Data, options: JsonObject, fields: JsonObject
    ) -> tuple[JsonObject, dict[str, Categories]]:
        """The dataset or model once it is ready, and the categories of the columns that it was made from."""
        file, table = uploads.as_upload(data)
        categories = table.categories() if table else {}
        fields = uploads.with_types(options, categories) | fields
        started = self.transport.upload(f"/{collection}", file, fields, params={"wait": 0})
        return self.transport.follow(collection, started.json()), categories

    def _predict(self, ref: str, data: Data, options: JsonObject | None, asked: JsonObject, library: str | None) -> Any:
        asked = with_column_names(asked) | {"model": ref}
        table = None
        if _is_stored(data, options):
            reply = self.transport.send("POST", "/predict", body=asked | {"dataset": data}).json()
        else:
            file, table = uploads.as_upload(data)
            if table and table.name_as_column and self._input_names(ref) == [table.name_as_column]:
                raise TypeError(
                    "This Series could be one row or the model's one input. Give a frame, "
                    f"such as frame[[{table.name_as_column}]] for a column or frame.iloc[[0]] for a row."
                )
            reply = self.transport.upload("/predict", file, (options or {}) | asked).json()
        warn_of(reply["warnings"])
        classes = self._classes.get(reply["model"])
        return frames.of_predictions(reply, library, table, classes, int(asked.get("reasons") or 0))

    def _input_names(self, ref: str) -> list[str]:
        return [column["name"] for column in self.model(ref).json["inputs"]]


class Model:
    """A trained model. It prints as its summary, and `json` has all that the service says of it."""

    def __init__(self, client: Client, json: JsonObject, library: str | None) -> None:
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
        """A table for each curve, label, text and pair, strongest first. Products of over two inputs have none."""
        by_term = defaultdict(list)
        get = partial(self._client.get, f"/models/{self.id}/effects", limit=_PAGE)
        for item in get()["items"]:
            if item["values"] is not None:
                by_term[item["term"]].append(item)
        for term, items in by_term.items():
            for offset in range(_PAGE, items[0].get("n_values", 0), _PAGE):
                items += get(term=term, offset=offset)["items"]
        return {term: frames.as_frame(frames.effect_columns(own), self._library) for term, own in by_term.items()}

    def rating_table(self) -> Any:
        """A table with the base, and then each level's relativity. For a log link of labels and steps."""
        card = self._client.get(f"/models/{self.id}/rating-table")
        return frames.as_frame(frames.card_columns(card, "relativity"), self._library)

    def scorecard(self) -> Any:
        """A table with the base, and then each level's points. For a model that was trained with `scorecard`."""
        card = self._client.get(f"/models/{self.id}/scorecard")
        return frames.as_frame(frames.card_columns(card, "points"), self._library)

    def __repr__(self) -> str:
        return display.as_text(summary.of_model(self.json))

    def _repr_html_(self) -> str:
        return display.as_html(summary.of_model(self.json))


def _is_stored(data: Data, options: JsonObject | None) -> bool:
    stored = isinstance(data, str) and re.fullmatch("ds_[0-9a-f]{24}", data) is not None
    if stored and options:
        raise ValueError("A stored dataset has been read already. Give `options` to `upload`.")
    return stored
