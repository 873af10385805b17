"""Write synthetic views, payments, shops and weather in the layout of paper 2's Tables 1 to 3.

    python docs/examples/shops.py FOLDER

Every row is made up. People pay more often at well-rated shops, in their favourite category, at meal times, and on
dry days.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

SHOP_COLUMNS = ["shop_id", "city", "location", "price", "score", "comments", "level", "category", "kind", "detail"]
WEATHER_COLUMNS = ["city", "date", "high", "low", "condition", "wind", "force"]
DAYS = pd.date_range("2016-08-15", "2016-10-15")


def synthetic_shops(rng, count=120):
    city = rng.integers(6, size=count)
    kind = rng.choice(["noodles", "tea", "bakery", "market", "cinema"], count)
    columns = [
        np.arange(1, count + 1),
        [f"city-{number}" for number in city],
        city * 10 + rng.integers(4, size=count),
        rng.integers(1, 21, count),
        rng.integers(5, size=count),
        rng.poisson(3, count),
        rng.integers(3, size=count),
        np.where(np.isin(kind, ["market", "cinema"]), "other", "food"),
        kind,
        "",
    ]
    return pd.DataFrame(dict(zip(SHOP_COLUMNS, columns, strict=True)))


def synthetic_weather(rng, cities):
    weather = pd.MultiIndex.from_product([sorted(set(cities)), DAYS], names=["city", "date"]).to_frame(index=False)
    high = rng.integers(18, 36, len(weather))
    return weather.assign(
        high=high,
        low=high - rng.integers(4, 10, len(weather)),
        condition=rng.choice(["sun", "cloud", "rain"], len(weather)),
        wind=rng.choice(["N", "E", "S", "W"], len(weather)),
        force=rng.integers(1, 6, len(weather)),
    )


def simulate_users(rng, shops, weather, rain="rain", views=30_000):
    """Views and payments, for any tables with these columns. `rain` is the word for it in the weather's conditions."""
    users = views // 15
    home = shops.sample(users, replace=True, random_state=rng)
    user = rng.integers(users, size=views)
    # A user looks at the shops of one city.
    by_city = shops.sort_values("city", kind="stable")
    first, last = (by_city["city"].searchsorted(home["city"].to_numpy(), side)[user] for side in ("left", "right"))
    log = by_city.iloc[rng.integers(first, last)].assign(user_id=user, date=rng.choice(DAYS, views))
    log = log.merge(weather.drop_duplicates(["city", "date"]), how="left", on=["city", "date"])
    local = log["date"] + pd.to_timedelta(rng.integers(8 * 3600, 23 * 3600, views), unit="s")
    log["time_stamp"] = local.dt.tz_localize("Asia/Shanghai")

    margin = (
        -3.2
        + 0.25 * log["score"].fillna(2)
        + 1.0 * (log["kind"] == home["kind"].to_numpy()[user])
        + 0.6 * local.dt.hour.isin([11, 12, 17, 18])
        - 1.5 * log["condition"].str.contains(rain, na=False)
    )
    log = log[["user_id", "shop_id", "time_stamp"]]
    payments = log[rng.random(views) < 1 / (1 + np.exp(-margin))]
    wait = pd.to_timedelta(rng.integers(60, 3 * 3600, len(payments)), unit="s")
    payments = payments.assign(time_stamp=payments["time_stamp"] + wait)
    return log.sort_values("time_stamp"), payments.sort_values("time_stamp")


def write(folder, views=30_000, seed=0):
    rng = np.random.default_rng(seed)
    shops = synthetic_shops(rng)
    weather = synthetic_weather(rng, shops["city"])
    viewed, paid = simulate_users(rng, shops, weather, views=views)
    folder.mkdir(parents=True, exist_ok=True)
    shops.to_csv(folder / "synthetic_shops.csv", header=False, index=False)
    weather.to_csv(folder / "synthetic_weather.csv", header=False, index=False)
    viewed.to_csv(folder / "synthetic_views.csv", index=False)
    paid.to_csv(folder / "synthetic_payments.csv", index=False)
    shutil.copy(Path(__file__).with_suffix(".toml"), folder / "cvrflow.toml")


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1], "cvrflow.toml").exists():
        sys.exit("Name a new folder to write the synthetic example to.")
    write(Path(sys.argv[1]))
