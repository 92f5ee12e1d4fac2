"""A prediction log: its outcomes, its performance, and its rows as a dataset."""

from datetime import date
from typing import Any
from urllib.parse import quote

from betahat import display, frames, summary, uploads
from betahat.errors import warn_of
from betahat.transport import Transport
from betahat.values import JsonObject

_ALWAYS = ("period", "version", "n", "n_labelled", "mean_predicted", "mean_actual", "loss", "held_out_loss", "degraded")


class Log:
    """`json` has its settings and counts, as they were when it was fetched."""

    def __init__(self, transport: Transport, json: JsonObject) -> None:
        self._transport = transport
        self._path = log_path(json["name"])
        self.json = json
        self.name: str = json["name"]

    def post_outcomes(self, data: Any, **options: Any) -> JsonObject:
        """A file or a table with the key and the target. `options` say how to read a file."""
        file, _ = uploads.as_upload(data)
        posted: JsonObject = self._transport.upload(f"{self._path}/outcomes", file, options).json()
        warn_of(posted["warnings"])
        return posted

    def performance(self, by: str | None = None) -> "Performance":
        """For each `day`, `week` or `month`, and each version."""
        reply = self._transport.send("GET", f"{self._path}/performance", params={"by": by} if by else None).json()
        warn_of(reply["warnings"])
        return Performance(reply)

    def to_dataset(self, *, append_to: str | None = None, name: str | None = None) -> str:
        """Stores the labelled rows, or those that `append_to` lacks after its own, and gives the dataset's id."""
        dataset = self._transport.create(
            "/datasets", "datasets", {"log": self.name, "append_to": append_to, "name": name}
        )
        warn_of(dataset["warnings"])
        return dataset["id"]

    def delete(self) -> None:
        """Stops the recording, and deletes every row and outcome."""
        self._transport.send("DELETE", self._path)

    def __repr__(self) -> str:
        return display.as_text(summary.of_logs([self.json]))


class Performance:
    """It prints as a table of its periods, and `json` has the service's whole reply."""

    def __init__(self, json: JsonObject) -> None:
        self.json = json

    def frame(self) -> Any:
        """A table with a row for each period and version, and a column for each metric."""
        return frames.as_frame(_period_columns(self.json["items"]), frames.library_of(None))

    def __repr__(self) -> str:
        return display.as_text(summary.of_performance(self.json))

    def _repr_html_(self) -> str:
        return display.as_html(summary.of_performance(self.json))


def _period_columns(items: list[JsonObject]) -> frames.Columns:
    """Only single figures: a table of classes has no place in a cell."""
    rows = [(item["metrics"] or {}) | item | {"period": date.fromisoformat(item["period"])} for item in items]
    names = {name: None for row in rows for name, value in row.items() if isinstance(value, int | float | date)}
    return {name: [row.get(name) for row in rows] for name in [*_ALWAYS, *names]}


def log_path(name: str) -> str:
    return f"/logs/{quote(name, safe='')}"
