"""Writes the synthetic tables of the recipes to the current folder."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

random = np.random.default_rng(0)


def write(name: str, **columns: Iterable[object]) -> None:
    with Path(name).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def policies(n: int = 20_000) -> None:
    """Drivers up to 25 claim twice as often, and those in a city 1.5 times. A claim costs more in a dearer car."""
    age = random.integers(18, 85, n)
    region = random.choice(["city", "rural", "town"], n)
    value = random.lognormal(9.6, 0.5, n).round(-2)
    years = random.uniform(0.1, 1, n).round(2)
    rate = 0.2 * np.where(age <= 25, 2, 1) * np.where(region == "city", 1.5, 1)
    claims = random.poisson(rate * years * random.gamma(2, 1 / 2, n))
    paid = random.gamma(2 * claims, 50 * value**0.3).round(2)
    write("policies.csv", age=age, region=region, car_value=value, years=years, claims=claims, paid=paid)


def firms(n_firms: int = 150, n_years: int = 10) -> None:
    """A grant raises sales by a tenth. Larger firms get more of the grants, and a firm's luck lasts."""
    firm, year = np.divmod(np.arange(n_firms * n_years), n_years)
    size = random.normal(size=n_firms)[firm]
    grant = year >= random.integers(2, 14, n_firms)[firm] - 2 * size
    staff = np.exp(3 + size + random.normal(0, 0.2, len(firm))).round() + 1
    luck = random.normal(0, 0.05, (n_firms, n_years)).cumsum(axis=1).ravel()
    sales = np.exp(4 + 0.5 * size + 0.7 * np.log(staff) + 0.1 * grant + 0.02 * year + luck).round(1)
    write("firms.csv", firm=[f"F{each:03}" for each in firm], year=2015 + year, staff=staff, grant=grant, sales=sales)


def demand(n: int = 24 * 365) -> None:
    """Rentals peak at 8 and 17 on working days, and in the afternoon at weekends. They fall in the cold and in rain."""
    hours = np.arange(n)
    time = np.datetime64("2024-01-01T00:00") + hours.astype("m8[h]")
    hour, weekend = hours % 24, hours // 24 % 7 >= 5
    temperature = (11 - 9 * np.cos(2 * np.pi * hours / n) + random.normal(0, 4, n)).round(1)
    rain = np.where(random.random(n) < 0.1, random.exponential(2, n), 0).round(1)

    def peak(at: float, width: float) -> np.ndarray:
        return np.exp(-(((hour - at) / width) ** 2))

    shape = np.where(weekend, 2 * peak(14, 5), 2 * peak(8, 2) + 2.2 * peak(17, 3))
    mean = np.exp(3 + shape + 0.04 * np.minimum(temperature, 20) - 0.6 * (rain > 0))
    rentals = random.poisson(mean * random.gamma(20, 1 / 20, n))
    write("demand.csv", time=time, temperature=temperature, rain=rain, rentals=rentals)


def messages(n: int = 1500) -> None:
    """One in five is spam. Its own phrases give it away, though friends use them too, and so does a new sender."""
    openings = ["Hi", "Hello", "Hey", "Good news", "Quick one", "Sorry", "Reminder"]
    chat = ["see you at lunch", "the train is late", "can you buy milk", "call me tonight", "are you free on Friday"]
    chat += ["I left the keys at home", "thanks for the photos", "the meeting has moved", "mum says hello"]
    offers = ["claim your prize now", "you have won a voucher", "free entry this week", "text WIN to 80000"]
    offers += ["your account is locked", "cheap loans, no checks", "click the link to confirm"]
    spam = random.random(n) < 0.2

    def message(is_spam: bool) -> str:
        of_offers = random.random(random.integers(2, 5)) < (0.7 if is_spam else 0.05)
        phrases = [random.choice(offers if is_offer else chat) for is_offer in of_offers]
        return f"{random.choice(openings)}, {'. '.join(phrases)}"

    new_sender = random.random(n) < np.where(spam, 0.7, 0.15)
    write("messages.csv", message=map(message, spam), new_sender=new_sender, spam=spam)


def loans(n: int = 10_000, n_new: int = 200) -> None:
    """The odds of default are 3 times as high after a late payment, and 4 times with over 70% of the limit used.

    They double with an income up to 30,000, and with none stated. Renting adds half. Applicants have no outcome yet.
    """
    size = n + n_new
    income = random.lognormal(10.6, 0.5, size).round(-2)
    stated = random.random(size) < 0.9
    used = random.integers(0, 101, size)
    late = random.poisson(0.3, size)
    home = random.choice(["own", "rent"], size)
    odds = 0.02 * np.where(late > 0, 3, 1) * np.where(used > 70, 4, 1) * np.where(stated & (income > 30_000), 1, 2)
    odds *= np.where(home == "rent", 1.5, 1)
    columns = {
        "id": [f"A{each:05}" for each in range(size)],
        "income": np.where(stated, [f"${each:,.0f}" for each in income], ""),
        "limit_used": used,
        "late_payments": late,
        "home": home,
    }
    defaulted = random.random(n) < (odds / (1 + odds))[:n]
    write("loans.csv", **{name: values[:n] for name, values in columns.items()}, defaulted=defaulted)
    write("applicants.csv", **{name: values[n:] for name, values in columns.items()})


policies()
firms()
demand()
messages()
loans()
