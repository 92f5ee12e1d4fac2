"""Writes churn.csv, and a later month with its outcomes. The customers are synthetic, from the logistic model below."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

INPUTS = ["plan", "tenure", "monthly_fee", "support_calls"]
PLANS = {"basic": (29, 0.0), "plus": (49, -0.5), "pro": (89, -1.2)}
"""The usual fee, and the effect on the log-odds of leaving."""
LATER_PLANS = PLANS | {"pro": (89, 2.0)}
"""A rival has undercut the dearest plan."""

random = np.random.default_rng(1)


def customers(n: int, plans: dict[str, tuple[int, float]]) -> Iterator[dict[str, object]]:
    for number, plan in enumerate(random.choice(list(plans), n, p=[0.5, 0.3, 0.2])):
        usual_fee, effect = plans[plan]
        tenure, calls = 1 + int(min(random.exponential(20), 71)), random.poisson(1.5)
        fee = round(usual_fee * random.lognormal(0, 0.2), 2)
        log_odds = -1.3 + effect - 0.07 * tenure + 0.015 * fee + 0.6 * calls
        yield {
            "customer": f"C{number:03}",
            "plan": plan,
            "tenure": tenure,
            "monthly_fee": fee,
            "support_calls": calls,
            "churned": "yes" if log_odds + random.logistic() > 0 else "no",
        }


def write(name: str, columns: list[str], rows: Iterable[dict[str, object]]) -> None:
    with Path(__file__).with_name(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    write("churn.csv", [*INPUTS, "churned"], customers(1000, PLANS))
    month = list(customers(500, LATER_PLANS))
    write("churn_month.csv", ["customer", *INPUTS], month)
    write("churn_outcomes.csv", ["customer", "churned"], month)


if __name__ == "__main__":
    main()
