"""InterpretML's EBM, in the peers' environment. Prints its version, seconds and predictions."""

import json
import sys
import time
from importlib.metadata import version

import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor


def main(train_file: str, test_file: str, target: str, task: str) -> None:
    train, test = pd.read_csv(train_file), pd.read_csv(test_file)
    labels = dict.fromkeys(train.drop(columns=target).select_dtypes(exclude="number"), object)
    x, new = (table.drop(columns=target).astype(labels) for table in (train, test))
    kind = ExplainableBoostingRegressor if task == "regression" else ExplainableBoostingClassifier
    model = kind(outer_bags=2, n_jobs=2)
    start = time.perf_counter()
    model.fit(x, train[target])
    seconds = time.perf_counter() - start
    predicted = model.predict(new) if task == "regression" else model.predict_proba(new)
    print(json.dumps([f"interpret-core {version('interpret-core')}", seconds, predicted.tolist()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
