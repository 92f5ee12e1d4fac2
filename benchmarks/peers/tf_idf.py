"""scikit-learn's tuned ridge or logit on TF-IDF of words, pairs and runs of letters. Prints its median seconds."""

import statistics
import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline, make_union


def main(file: str, column: str, target: str, task: str, repeats: str) -> None:
    table = pd.read_parquet(file)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    logit = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    model = make_pipeline(make_union(words, letters), RidgeCV(np.logspace(-2, 2, 9)) if task == "regression" else logit)
    warnings.simplefilter("ignore")
    times = []
    for _ in range(int(repeats)):
        start = time.perf_counter()
        model.fit(table[column].fillna(""), table[target].to_numpy())
        times.append(time.perf_counter() - start)
    print(statistics.median(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
