"""pyfixest, in the peers' environment. Prints its version, seconds, estimates and errors."""

import json
import sys
import time
from importlib.metadata import version

import pandas as pd
import pyfixest


def main(file: str, formula: str, cluster: str) -> None:
    table = pd.read_parquet(file)
    # The first fit loads what the timed one needs.
    pyfixest.feols(formula, table.head(20_000), vcov={"CRV1": cluster})
    start = time.perf_counter()
    fit = pyfixest.feols(formula, table, vcov={"CRV1": cluster})
    seconds = time.perf_counter() - start
    figures = {"estimates": fit.coef().tolist(), "errors": fit.se().tolist()}
    print(json.dumps({"version": f"pyfixest {version('pyfixest')}", "seconds": seconds, **figures}))


if __name__ == "__main__":
    main(*sys.argv[1:])
