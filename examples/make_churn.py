"""Writes churn.csv. Its customers are synthetic: each is drawn from the logistic model below."""

import csv
from pathlib import Path

import numpy as np

ROWS = 1000
PLANS = {"basic": (29, 0.0), "plus": (49, -0.5), "pro": (89, -1.2)}
"""The usual fee, and the effect on the log-odds of leaving."""


def main() -> None:
    random = np.random.default_rng(1)
    with Path(__file__).with_name("churn.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["plan", "tenure", "monthly_fee", "support_calls", "churned"])
        for plan in random.choice(list(PLANS), ROWS, p=[0.5, 0.3, 0.2]):
            usual_fee, effect = PLANS[plan]
            tenure, calls = 1 + int(min(random.exponential(20), 71)), random.poisson(1.5)
            fee = round(usual_fee * random.lognormal(0, 0.2), 2)
            log_odds = -1.3 + effect - 0.07 * tenure + 0.015 * fee + 0.6 * calls
            writer.writerow([plan, tenure, fee, calls, "yes" if log_odds + random.logistic() > 0 else "no"])


if __name__ == "__main__":
    main()
