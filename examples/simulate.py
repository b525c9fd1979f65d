"""Write the manual's simulated tables beside this file."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
JOBS = {"clerk": 0.0, "manager": 0.2, "retired": 0.9, "student": 0.7, "technician": -0.1, "worker": -0.5}
MONTHS = {"mar": 1.3, "apr": 0.4, "may": -0.6, "jun": 0.0, "jul": -0.3, "sep": 1.0, "oct": 1.1}
LAST_OFFERS = {"none": 0.0, "refused": -0.2, "accepted": 2.3}
PLANS = {"monthly": 0.6, "yearly": -0.5, "trial": 1.2}


def draw_levels(rng: np.random.Generator, effects: dict[str, float], n_rows: int, shares=None):
    """Each row's level, and that level's effect."""
    chosen = rng.choice(len(effects), n_rows, p=shares)
    return np.array(list(effects))[chosen], np.array(list(effects.values()))[chosen]


def campaign(rng: np.random.Generator, n_rows: int) -> pl.DataFrame:
    job, of_job = draw_levels(rng, JOBS, n_rows)
    month, of_month = draw_levels(rng, MONTHS, n_rows, [0.05, 0.12, 0.33, 0.2, 0.2, 0.05, 0.05])
    last_offer, of_last_offer = draw_levels(rng, LAST_OFFERS, n_rows, [0.75, 0.18, 0.07])
    balance = rng.lognormal(6.5, 1.2, n_rows).round()
    calls = rng.geometric(0.4, n_rows)
    has_loan = rng.random(n_rows) < 0.3
    of_levels = of_job + of_month + of_last_offer
    log_odds = 1.3 * of_levels + 0.8 * (np.log(balance) - 6.5) - 0.4 * calls - has_loan - 2.1
    return pl.DataFrame(
        {
            "customer": [f"{number:06d}" for number in rng.choice(50_000, n_rows, replace=False)],
            "age": rng.integers(19, 80, n_rows),
            "job": job,
            "balance": balance.astype(int),
            "loan": np.where(has_loan, "yes", "no"),
            "month": month,
            "calls": calls,
            "last_offer": last_offer,
            "y": np.where(rng.logistic(size=n_rows) < log_odds, "yes", "no"),
        }
    )


def subscriptions(rng: np.random.Generator, n_rows: int) -> pl.DataFrame:
    plan, of_plan = draw_levels(rng, PLANS, n_rows)
    visits = rng.poisson(rng.gamma(2, 4, n_rows))
    complaints = rng.poisson(0.6, n_rows)
    lives = 500 * rng.weibull(1.3, n_rows) * np.exp(0.07 * visits - 0.4 * complaints - of_plan)
    followed_for = rng.uniform(60, 900, n_rows)
    return pl.DataFrame(
        {
            "plan": plan,
            "age": rng.integers(18, 75, n_rows),
            "first_month_visits": visits,
            "complaints": complaints,
            "days": np.ceil(np.minimum(lives, followed_for)).astype(int),
            "cancelled": np.where(lives <= followed_for, "yes", "no"),
        }
    )


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    customers = campaign(generator, 2200)
    customers.head(2000).write_csv(HERE / "bank.csv")
    customers.tail(200).drop("y").write_csv(HERE / "prospects.csv")
    subscriptions(generator, 600).write_csv(HERE / "subscriptions.csv")
