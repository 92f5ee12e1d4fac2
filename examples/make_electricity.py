"""Writes electricity.csv: one day's use in each of 1,000 synthetic homes."""

import csv
from pathlib import Path

import numpy as np

ROWS = 1000
HOMES = {"flat": 4, "terrace": 6, "detached": 9}
"""The kWh that each uses on a mild day, with nobody in."""


def main() -> None:
    random = np.random.default_rng(0)
    with Path(__file__).with_name("electricity.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["home", "people", "temperature", "kwh"])
        for home in random.choice(list(HOMES), ROWS):
            people = random.integers(1, 6)
            temperature = round(-8 + 46 * random.beta(2, 2), 1)
            heating = 0.8 * max(14 - temperature, 0)
            cooling = 1.1 * max(temperature - 22, 0)
            kwh = HOMES[home] + 2 * people + heating + cooling + random.normal(0, 2)
            writer.writerow([home, people, temperature, round(kwh, 1)])


if __name__ == "__main__":
    main()
