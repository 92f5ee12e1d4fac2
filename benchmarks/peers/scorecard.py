"""optbinning's scorecard at its defaults, in its own environment. Prints its version, seconds, bins and predictions."""

import json
import sys
import time
from importlib.metadata import version

import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression


def main(train_file: str, test_file: str, target: str) -> None:
    train, test = pd.read_csv(train_file), pd.read_csv(test_file)
    labels = dict.fromkeys(train.drop(columns=target).select_dtypes(exclude="number"), object)
    x, new = (table.drop(columns=target).astype(labels) for table in (train, test))
    y = (train[target] == train[target].max()).astype(int)
    model = Scorecard(BinningProcess(list(x), categorical_variables=list(labels)), LogisticRegression(max_iter=1000))
    start = time.perf_counter()
    model.fit(x, y)
    seconds = time.perf_counter() - start
    n_bins = int((model.table(style="detailed")["Count"] > 0).sum())
    print(json.dumps([f"optbinning {version('optbinning')}", seconds, n_bins, model.predict_proba(new).tolist()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
