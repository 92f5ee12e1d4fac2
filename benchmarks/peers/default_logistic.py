"""scikit-learn's `LogisticRegressionCV` on a Parquet file's standardised one-hot columns. Prints its median seconds."""

import statistics
import sys
import time
import warnings

import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import scale


def main(file: str, target: str, repeats: str) -> None:
    table = pd.read_parquet(file)
    x = scale(pd.get_dummies(table.drop(columns=target)).to_numpy(float))
    y = table[target].astype(str).to_numpy()
    warnings.simplefilter("ignore")
    times = []
    for _ in range(int(repeats)):
        start = time.perf_counter()
        LogisticRegressionCV(max_iter=1000).fit(x, y)
        times.append(time.perf_counter() - start)
    print(statistics.median(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
