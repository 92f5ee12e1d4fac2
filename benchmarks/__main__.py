"""Runs benchmarks by name or group, and prints a Markdown table."""

import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import httpx
import psutil
import typer
from threadpoolctl import threadpool_info

from benchmarks import additive, defaults, everyday, growth, levels, live, peer, scale, serving, small_fits, words
from benchmarks.fits import LASSO, LOGISTIC, MEDIAN, SHAPES, WORKLOADS, race
from benchmarks.harness import HEADER, Row, Run
from benchmarks.service import Failure

Benchmark = Callable[[Run], Iterator[Row]]
_HERE = Path(__file__).parent
_KERNEL_OVERRIDES = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}

_MAIN = {name: partial(race, fit) for name, fit in WORKLOADS.items()} | {
    "W8": everyday.upload,
    "W9": serving.throughput,
}
GROUPS: dict[str, dict[str, Benchmark]] = {
    "main": {f"W{number}": _MAIN[f"W{number}"] for number in range(1, 11)},
    "defaults": {"W11": defaults.default_request, "W13": defaults.first_model},
    "everyday": {
        "small": everyday.small_model,
        "awkward": small_fits.sweep,
        "start": everyday.start_up,
        "latency": serving.latency_under_training,
        "plots": serving.latency_under_plots,
        "csv": everyday.large_upload,
        "curve": everyday.curve,
        "clusters": everyday.clustered_errors,
        "expressions": serving.with_expressions,
        "served-log": serving.with_a_log,
        "quantile": partial(race, replace(MEDIAN.but(rows=1_000_000), peers=())),
    },
    "growth": {
        "rows": growth.rows,
        "classes": growth.classes,
        "many-levels": growth.levels,
        "append": live.small_append,
        "report": live.yearly_report,
        "spearman": growth.spearman,
    },
    "additive": {
        "W12": additive.against_ebm,
        "W17": additive.automatic,
        "steps": additive.steps,
        "large": additive.large,
        "served": serving.of_an_additive_model,
    },
    "panels": {"W14": levels.absorbed, "W15": levels.crossed, "served-label": serving.with_a_large_label},
    "words": {"W16": words.against_tf_idf, "served-text": serving.with_a_short_text, "many-texts": words.many_texts},
    "shapes": {name: partial(race, fit) for name, fit in SHAPES.items()} | {"tables": everyday.real_tables},
    "scale": {
        "streamed-lasso": partial(scale.streamed, LASSO.but(rows=20_000_000, columns=50), 3),
        "streamed-logistic": partial(scale.streamed, LOGISTIC.but(rows=5_000_000), None),
        "W18": scale.streamed_against_memory,
        "dask": scale.dask_workers,
    },
}
BENCHMARKS = {name: benchmark for group in GROUPS.values() for name, benchmark in group.items()}
_TIMED_ONCE = (GROUPS["shapes"].keys() | GROUPS["scale"].keys()) - {"W18"}
_REPEATS = "3, or 1 for the shapes and scale groups but W18"
_NAMES = "; ".join(f"{group} ({', '.join(members)})" for group, members in GROUPS.items())


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Groups or members: {_NAMES}. Default: all.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, help=f"Turns for each side. Default: {_REPEATS}.")] = None,
    size: Annotated[float, typer.Option("--scale", help="Multiplies the data's size. Targets are meant for 1.")] = 1,
    ours_alone: Annotated[bool, typer.Option("--ours-alone", help="Run no peers.")] = False,
    tables: Annotated[
        list[str] | None, typer.Option("--table", help="FILE=TARGET, for `tables`, `steps`, W12 and W17. Repeatable.")
    ] = None,
    classes: Annotated[list[str] | None, typer.Option(help="FILE=TARGET, for W11. Repeatable.")] = None,
    texts: Annotated[list[str] | None, typer.Option(help="FILE=TARGET, for W16. Repeatable.")] = None,
    peers: Annotated[Path, typer.Option(envvar="BENCH_PEERS", help="The Python peers' venv.")] = _HERE / ".peers",
    mlserver: Annotated[Path, typer.Option(envvar="BENCH_MLSERVER", help="MLServer's venv.")] = _HERE / ".mlserver",
    optbinning: Annotated[Path, typer.Option(envvar="BENCH_OPTBINNING", help="Its venv.")] = _HERE / ".optbinning",
) -> None:
    """Times Betahat through HTTP against its peers. Exits with 1 if a target is missed or a benchmark fails."""
    chosen = [name for given in names or GROUPS for name in GROUPS.get(given, [given])]
    if unknown := [name for name in chosen if name not in BENCHMARKS]:
        raise typer.BadParameter(f"There is no benchmark {unknown[0]!r}. Choose from {_NAMES}.")
    print(HEADER, flush=True)
    passed = []
    for name in chosen:
        turns = repeats or (1 if name in _TIMED_ONCE else 3)
        with tempfile.TemporaryDirectory(prefix="betahat-benchmark-") as scratch:
            run = Run(
                turns,
                size,
                ours_alone,
                peers,
                mlserver,
                optbinning,
                tables or [],
                classes or [],
                texts or [],
                Path(scratch),
            )
            passed.append(_report(name, run))
    print(
        f"\n- Times: medians of alternating repeats ({repeats or _REPEATS}), at scale {size:g}. "
        "A peer far behind the fastest is timed once.\n"
        "- Agreement: how far our objective lies above the best peer's, relative to it; "
        "for predictions and modes, the largest difference.\n"
        f"{_environment()}"
    )
    raise typer.Exit(0 if all(passed) else 1)


def _report(name: str, run: Run) -> bool:
    passed = True
    try:
        for row in BENCHMARKS[name](run):
            print(row.markdown(name), flush=True)
            passed &= not row.missed
    except (Failure, httpx.HTTPError) as error:
        print(Row(f"**Failed:** {error}").markdown(name), flush=True)
        return False
    return passed


def _environment() -> str:
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = models[0].partition(": ")[2] if models else platform.machine()
    memory = psutil.virtual_memory().total / 2**30
    kernels = {
        f"{blas['internal_api']} {blas['version']}, {blas.get('architecture')} kernel, {blas['num_threads']} threads"
        for blas in threadpool_info()
        if blas["user_api"] == "blas"
    }
    ours = [f"{name} {version(name)}" for name in ("betahat", "numpy", "scipy", "pyarrow", "fastapi")]
    return (
        f"- Hardware: {len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GiB\n"
        f"- BLAS: {'; '.join(sorted(kernels))}\n"
        f"- Python {platform.python_version()}, {', '.join(ours)}\n"
        f"- Peers: {', '.join(sorted(peer.versions)) or 'none'}"
    )


if __name__ == "__main__":
    if _KERNEL_OVERRIDES & os.environ.keys():
        # OpenBLAS has already read these, so only a new process gets the kernel that suits this processor.
        os.execve(
            sys.executable,
            [sys.executable, *sys.orig_argv[1:]],
            {k: v for k, v in os.environ.items() if k not in _KERNEL_OVERRIDES},
        )
    typer.run(main)
