"""The `betahat` command. Each command imports what it needs, so that `--help` and the clients start at once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from pydantic import TypeAdapter, ValidationError

from app.errors import BetahatError
from app.settings import Settings
from betahat import ServiceError
from betahat.display import printable
from betahat.transport import LOCAL_URL

if TYPE_CHECKING:
    from app.services.context import Context

cli = typer.Typer(
    help="Upload a table, get a cross-validated model, call /predict. Every setting is also a BETAHAT_* variable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
keys_cli = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)
cli.add_typer(keys_cli, name="keys")
logs_cli = typer.Typer(help="Record a model's predictions, and learn from their outcomes.", no_args_is_help=True)
cli.add_typer(logs_cli, name="logs")


def _option(setting: str) -> Any:
    field = Settings.model_fields[setting]
    return typer.Option(help=field.description, show_default=False if field.default is None else str(field.default))


DataDir = Annotated[Path | None, _option("data_dir")]
DatabaseUrl = Annotated[str | None, _option("database_url")]
StorageUrl = Annotated[str | None, _option("storage_url")]
TableFile = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A table in any format that is read.")]
ReadingOptions = Annotated[str, typer.Option("--options", help="Reading options, as JSON.")]
Url = Annotated[str, typer.Option(envvar="BETAHAT_URL", help="The service. Its key is read from BETAHAT_API_KEY.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's whole reply, as JSON.")]
LogName = Annotated[str, typer.Argument(help="The name of the models whose predictions the log records.")]


@cli.command()
def serve(
    host: Annotated[str | None, _option("host")] = None,
    port: Annotated[int | None, _option("port")] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    storage_url: StorageUrl = None,
    processes: Annotated[int | None, _option("processes")] = None,
) -> None:
    """Serve the API and run jobs."""
    import uvicorn

    from app import event_log

    flags = {"data_dir": data_dir, "database_url": database_url, "storage_url": storage_url}
    # Opening the database here gives one plain message for a wrong URL, rather than a traceback from each process.
    with _opened(host=host, port=port, processes=processes, **flags) as context, context.scratch.folder() as metrics:
        settings = context.settings
        context.database.engine.dispose()
        event_log.configure(settings.log_level)
        if settings.processes > 1:
            os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", str(metrics))
        uvicorn.run(
            "app.main:app",
            host=settings.host,
            port=settings.port,
            workers=settings.processes,
            http="app.api.connections:HttpProtocol",
            log_config=None,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=int(settings.drain_seconds) + 5,
            timeout_worker_healthcheck=30,
        )


@cli.command()
def train(
    file: TableFile,
    target: Annotated[str | None, typer.Option(help="The column to predict.", show_default="the spec's")] = None,
    name: Annotated[str | None, typer.Option(help="The name whose next version the model becomes.")] = None,
    model: Annotated[
        str | None, typer.Option(help="A kind of model, or auto to have one chosen.", show_default="linear")
    ] = None,
    spec: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A JSON file with the rest of the spec.")
    ] = None,
    options: ReadingOptions = "{}",
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """Upload a table to a running service and train a model on it. Ctrl-C cancels the training."""
    from app import terminal

    if target is None and spec is None:
        raise typer.BadParameter("Name the column to predict.", param_hint="--target")
    with _reported():
        given = {field: value for field, value in (("target", target), ("name", name)) if value}
        fields = (_spec_in(spec) if spec else {}) | given
        if model:
            settings = fields.get("model")
            fields["model"] = settings | {"type": model} if isinstance(settings, dict) else model
        terminal.train(url, file, fields, _reading(options), as_json=as_json)


def _spec_in(file: Path) -> dict[str, Any]:
    return TypeAdapter(dict[str, Any]).validate_json(file.read_text("utf-8-sig"))


@cli.command()
def predict(
    model: Annotated[str, typer.Argument(help="A model id, name:3, name@alias or name.")],
    file: TableFile,
    keep: Annotated[list[str] | None, typer.Option(help="A column, such as an id, to return. Repeatable.")] = None,
    threshold: Annotated[float | None, typer.Option(help="In place of a two-class model's own.")] = None,
    interval: Annotated[float | None, typer.Option(help="The level of a regression's intervals, such as 0.9.")] = None,
    interval_method: Annotated[str | None, typer.Option(help="auto, exact or conformal.", show_default="auto")] = None,
    reasons: Annotated[int, typer.Option(help="How many to give each row, in --csv or --json.")] = 0,
    skip_bad_rows: Annotated[bool, typer.Option("--skip-bad-rows", help="Leave a bad row blank and go on.")] = False,
    options: ReadingOptions = "{}",
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every prediction, as CSV.")] = False,
) -> None:
    """Predict each row of a table with a model of a running service."""
    from app import terminal

    if as_json and as_csv:
        raise typer.BadParameter("Give only one of --json and --csv.")
    fields = {"model": model, "keep": keep or [], "threshold": threshold, "skip_bad_rows": skip_bad_rows}
    fields |= {"interval": interval, "interval_method": interval_method, "reasons": reasons}
    with _reported():
        terminal.predict(url, file, _reading(options) | fields, as_json=as_json, as_csv=as_csv)


@cli.command()
def append(
    dataset: Annotated[str, typer.Argument(help="A dataset's id, or a name for its newest.")],
    file: TableFile,
    options: ReadingOptions = "{}",
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """Add a table's rows to a dataset of a running service, and print the new dataset's id."""
    from app import terminal

    with _reported():
        terminal.add_dataset(url, file, _reading(options) | {"append_to": dataset}, as_json=as_json)


@cli.command()
def retrain(
    model: Annotated[str, typer.Argument(help="A model id, name:3, name@alias or name.")],
    dataset: Annotated[str | None, typer.Option(help="An id or a name.", show_default="the newest of its own")] = None,
    promote: Annotated[str | None, typer.Option(help="An alias to move to the new version if that wins.")] = None,
    promote_if: Annotated[str | None, typer.Option(help="better or not_worse.", show_default="better")] = None,
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """Train a model's next version on new rows, and score it against the champion. Ctrl-C cancels the training."""
    from app import terminal

    with _reported():
        terminal.retrain(url, model, _given(dataset=dataset, promote=promote, promote_if=promote_if), as_json=as_json)


@cli.command()
def history(
    alias: Annotated[str, typer.Argument(metavar="NAME@ALIAS", help="Such as churn@prod.")],
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """List an alias's moves, the newest first."""
    from app import terminal

    name, _, label = alias.partition("@")
    if not name or not label:
        raise typer.BadParameter("Give a model's name and its alias, such as churn@prod.")
    with _reported():
        terminal.alias_history(url, name, label, as_json=as_json)


@logs_cli.command("start")
def start_log(
    name: LogName,
    key: Annotated[str, typer.Option(help="The caller's field that identifies a row.")],
    time: Annotated[str | None, typer.Option(help="The field that dates a row.", show_default="the clock")] = None,
    keep_days: Annotated[float | None, typer.Option(help="How long a row is kept.", show_default="400")] = None,
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """Start to record what the models of a name predict, or change a log's settings."""
    from app import terminal

    with _reported():
        terminal.start_log(url, name, _given(key=key, time=time, keep_days=keep_days), as_json=as_json)


@logs_cli.command("list")
def list_logs(url: Url = LOCAL_URL, as_json: AsJson = False) -> None:
    """List each log's settings and counts."""
    from app import terminal

    with _reported():
        terminal.list_logs(url, as_json=as_json)


@logs_cli.command("outcomes")
def post_outcomes(
    name: LogName, file: TableFile, options: ReadingOptions = "{}", url: Url = LOCAL_URL, as_json: AsJson = False
) -> None:
    """Label predictions from a table of keys and targets."""
    from app import terminal

    with _reported():
        terminal.post_outcomes(url, name, file, _reading(options), as_json=as_json)


@logs_cli.command("performance")
def show_performance(
    name: LogName,
    by: Annotated[str | None, typer.Option(help="day, week or month.")] = None,
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """Show how each version did in each period."""
    from app import terminal

    with _reported():
        terminal.performance(url, name, _given(by=by), as_json=as_json)


@logs_cli.command("dataset")
def dataset_from_log(
    name: LogName,
    append_to: Annotated[str | None, typer.Option(help="A dataset to add the new rows to: an id or a name.")] = None,
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """Store the labelled rows as a dataset, and print its id."""
    from app import terminal

    with _reported():
        terminal.add_dataset(url, None, _given(log=name, append_to=append_to), as_json=as_json)


@logs_cli.command("delete")
def delete_log(name: LogName, url: Url = LOCAL_URL) -> None:
    """Stop recording, and delete the log's rows and outcomes."""
    from app import terminal

    with _reported():
        terminal.delete_log(url, name)


def _given(**fields: object) -> dict[str, Any]:
    """The service has the defaults of the rest."""
    return {name: value for name, value in fields.items() if value is not None}


def _reading(options: str) -> dict[str, Any]:
    from app.spec.reading import ReadOptions

    return ReadOptions.model_validate_json(options).model_dump(exclude_none=True)


@cli.command()
def worker(data_dir: DataDir = None, database_url: DatabaseUrl = None, storage_url: StorageUrl = None) -> None:
    """Run jobs, without serving."""
    from app.worker import work

    with _opened(data_dir=data_dir, database_url=database_url, storage_url=storage_url) as context:
        work(context)


@cli.command()
def migrate(data_dir: DataDir = None, database_url: DatabaseUrl = None) -> None:
    """Bring the database's schema up to date. Servers and workers do this as they start."""
    with _existing(data_dir=data_dir, database_url=database_url):
        typer.echo("The schema is up to date.")


@cli.command("import")
def import_(
    path: Annotated[Path, typer.Argument(exists=True, help="A file, or a directory of Parquet files with one schema.")],
    name: Annotated[str | None, typer.Option(help="The dataset's name.", show_default="the file's")] = None,
    options: ReadingOptions = "{}",
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    storage_url: StorageUrl = None,
) -> None:
    """Register a table that is too large to upload, and print the dataset's id."""
    from rich.console import Console
    from rich.progress import Progress

    from app.services.datasets.importing import import_table
    from app.spec.reading import ReadOptions

    console = Console(stderr=True)
    with _existing(data_dir=data_dir, database_url=database_url, storage_url=storage_url) as context:
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("opening", total=1)
            dataset = import_table(
                context,
                path,
                name or path.resolve().name,
                ReadOptions.model_validate_json(options),
                lambda share, stage: bar.update(task, completed=share, description=stage),
            )
        typer.echo(dataset)


@keys_cli.command("create")
def create_key(
    role: Annotated[Literal["predict", "read", "write"], typer.Option(help="What the key may do.")],
    name: Annotated[str | None, typer.Option(help="Who or what it is for.")] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Print a new key. From then on, the service always asks for one."""
    from app.services import keys

    with _existing(data_dir=data_dir, database_url=database_url) as context:
        key_id, key = keys.create(context, keys.Role(role), name)
    typer.echo(f"Created {key_id} with the role {role}. The key cannot be shown again:", err=True)
    typer.echo(key)


@keys_cli.command("list")
def list_keys(data_dir: DataDir = None, database_url: DatabaseUrl = None) -> None:
    """List each key's id, role, creation time, state and name."""
    from app.services import keys

    with _existing(data_dir=data_dir, database_url=database_url) as context:
        for key in keys.list_keys(context):
            state = "revoked" if key.revoked_at else "active"
            typer.echo(
                f"{key.id}  {key.role:7}  {key.created_at:%Y-%m-%dT%H:%MZ}  {state:7}  {key.name or ''}".rstrip()
            )


@keys_cli.command("revoke")
def revoke_key(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="As `keys list` shows it.")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Stop a key from working, in every process within a second."""
    from app.services import keys

    with _existing(data_dir=data_dir, database_url=database_url) as context:
        keys.revoke(context, key_id)
    typer.echo(f"Revoked {key_id}.")


@contextmanager
def _existing(**flags: object) -> Iterator["Context"]:
    """For a command that is meant for a server's store, and in the wrong directory would quietly get another."""
    with _opened(**flags) as context:
        place = printable(context.database.place)
        if context.is_new:
            warning = (
                f"WARNING: the database {place} was empty, and has been set up anew. A server that uses another is "
                "NOT affected. To reach that one, give its --data-dir or --database-url."
            )
            typer.secho(warning, err=True, fg="red", bold=True)
        else:
            typer.echo(f"Using the database {place}.", err=True)
        yield context


@contextmanager
def _opened(**flags: object) -> Iterator["Context"]:
    """Flags go into the environment, where the processes that a server starts find them too."""
    from app.services.context import open_context

    os.environ.update({f"BETAHAT_{name.upper()}": str(value) for name, value in flags.items() if value is not None})
    with _reported(), open_context(Settings()) as context:
        yield context


@contextmanager
def _reported() -> Iterator[None]:
    """Ends the command with a message, rather than a traceback, when the user can mend the cause."""
    try:
        yield
    except ValidationError as error:
        messages = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        raise _failure(*(message.removeprefix(": ") for message in messages)) from None
    except (BetahatError, ServiceError) as error:
        raise _failure(str(error)) from None
    except (OSError, UnicodeDecodeError) as error:
        raise _failure(str(error)) from None


def _failure(*lines: str) -> typer.Exit:
    typer.echo("Error: " + "\n".join(printable(line.expandtabs()) for line in lines), err=True)
    return typer.Exit(1)
