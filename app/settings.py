"""Every setting. Each is also an environment variable: `job_memory` is `BETAHAT_JOB_MEMORY`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    ByteSize,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Size = Annotated[ByteSize, Field(gt=0)]
MIB, GIB = 2**20, 2**30


class Limits(BaseSettings):
    """The settings that callers may read at `/limits`."""

    max_upload_bytes: Size = Field(ByteSize(2 * GIB), description="The largest file in a request.")
    max_unpacked_bytes: Size = Field(ByteSize(10 * GIB), description="The largest file once unpacked.")
    max_columns: PositiveInt = Field(20_000, description="The most columns in a table.")
    max_cell_bytes: Size = Field(ByteSize(MIB), description="The largest cell, and the largest form field.")
    max_json_bytes: Size = Field(ByteSize(64 * MIB), description="The largest JSON document.")
    max_json_depth: PositiveInt = Field(32, description="The deepest nesting in a JSON document.")
    max_terms: PositiveInt = Field(50_000, description="The most terms in a model, after expansion.")
    max_prediction_rows: PositiveInt = Field(100_000, description="The most rows in one JSON prediction.")
    max_queued_jobs: PositiveInt = Field(1000, description="The most jobs that may wait for a worker.")
    job_memory: Size = Field(ByteSize(4 * GIB), description="The most resident memory that one job may hold.")
    job_seconds: PositiveFloat = Field(3600, description="The longest that one attempt at a job may run.")


class Settings(Limits):
    model_config = SettingsConfigDict(env_prefix="BETAHAT_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = Field("127.0.0.1", description="The address that `betahat serve` listens on.")
    port: int = Field(8000, ge=0, le=65535, description="The port that `betahat serve` listens on.")
    root_path: str = Field("", description="The path under which a proxy serves it, such as `/betahat`.")
    processes: PositiveInt = Field(1, description="The number of server processes that `betahat serve` starts.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`warning` drops the access log. `debug` adds exception messages, which may quote data."
    )

    data_dir: Path = Field(Path("data"), description="Holds scratch files, and by default the database and all files.")
    database_url: SecretStr | None = Field(None, description="A `postgresql://` or `sqlite://` URL.")
    storage_url: str | None = Field(None, description="A directory or an `s3://` URL for datasets and scores.")

    api_key: SecretStr | None = Field(None, description="A key with the `write` role.")
    cors_origins: Annotated[list[str], NoDecode] = Field([], description="Origins that browsers may call from.")

    model_cache_size: PositiveInt = Field(256, description="The most models that each process keeps loaded.")
    cache_grace_seconds: float = Field(300, ge=1, description="How long cached keys and aliases outlive the database.")

    training_workers: NonNegativeInt = Field(2, description="Models and analyses that each process runs at once.")
    upload_workers: NonNegativeInt = Field(2, description="Files that each process reads at once.")
    scoring_workers: PositiveInt = Field(2, description="Files that each process scores at once.")
    job_cores: PositiveInt | None = Field(None, description="The cores that a machine's jobs share.")
    job_disk: ByteSize = Field(ByteSize(32 * GIB), description="The most disk that one job's streamed rows may take.")
    job_niceness: int = Field(10, ge=0, le=19, description="How far jobs yield the processor to serving.")
    lease_seconds: float = Field(10, ge=1, description="How long a worker may be silent before its job runs again.")
    drain_seconds: NonNegativeFloat = Field(20, description="How long running jobs may go on after SIGTERM.")
    idempotency_seconds: PositiveFloat = Field(86_400, description="How long an `Idempotency-Key` is remembered.")
    cleanup_seconds: PositiveFloat = Field(600, description="How often each process looks for leftover files.")
    orphan_seconds: NonNegativeFloat = Field(3600, description="The age at which files that nothing refers to go.")

    dask_scheduler: str | None = Field(None, description="The address of a Dask scheduler to train on.")
    dask_tls_ca_file: Path | None = Field(None, description="The authority that signed the cluster's certificates.")
    dask_tls_cert: Path | None = Field(None, description="The certificate that this service shows the scheduler.")
    dask_tls_key: Path | None = Field(None, description="That certificate's private key.")

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_at_commas(cls, origins: Any) -> Any:
        return [origin.strip().rstrip("/") for origin in origins.split(",")] if isinstance(origins, str) else origins

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: Any) -> Any:
        """Kubernetes sets BETAHAT_PORT to `tcp://10.0.0.1:80` in every pod, if a Service is called betahat."""
        return cls.model_fields["port"].default if str(port).startswith("tcp://") else port

    @field_validator("root_path")
    @classmethod
    def _one_leading_slash(cls, path: str) -> str:
        if not re.fullmatch(r"[\w./~-]*", path, re.ASCII):
            raise ValueError("Give a path alone, such as /betahat")
        return f"/{path.strip('/')}".rstrip("/")
