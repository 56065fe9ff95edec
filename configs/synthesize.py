"""Write the synthetic data of the example specs: `python configs/synthesize.py [FOLDER]`.

Only `Random.random` is drawn from, the one method whose sequence Python promises to keep.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import NormalDist

CLICK_COLUMNS = {"site": 40, "ad": 25, "device": 4, "hour": 24, "region": 60}
NAMES = ("Ada", "Boris", "Chen", "Dara", "Emil", "Farah", "Goran", "Hana")
THINGS = ("book", "lamp", "kite", "drum", "coat", "map", "clock", "rope")
COLOURS = ("red", "green", "blue", "grey", "white")
PLOTS = (
    "{a} gave {b} a {colour} {thing}, and {b} thanked {a} for the {thing}.",
    "{a} lost a {thing}. The {thing} was {colour}, and {b} found it for {a}.",
    "Is the {colour} {thing} yours, {a}? No, said {a}, it belongs to {b}.",
    "{a} and {b} painted the {thing} {colour}, for {colour} was all they had.",
)
HOUSE_PRICES = {"harbour": 90, "old town": 60, "hills": 30, "station": 0, "mill lane": -30}
PRAISE = ("great", "sturdy", "lovely", "quick", "perfect", "handy")
BLAME = ("flimsy", "awful", "late", "broken", "noisy", "useless")
REMARKS = ("The {thing} is {word}.", "A {word} {colour} {thing}, I think.", "{name} calls it {word}!")


def normal(random: Random, deviation: float) -> float:
    return NormalDist(0, deviation).inv_cdf(random.random())


def pick(random: Random, choices: Sequence[str]) -> str:
    return choices[int(random.random() * len(choices))]


def clicks(random: Random) -> Iterator[str]:
    """A logistic model in which the site, the ad and the device matter, and the rest is noise."""
    values = {column: [f"{column[0]}{i}" for i in range(count)] for column, count in CLICK_COLUMNS.items()}
    weights = {value: normal(random, 2) for column in ("site", "ad", "device") for value in values[column]}
    for _ in range(2500):
        cells = [pick(random, choices) for choices in values.values()]
        chance = 1 / (1 + math.exp(-sum(weights.get(cell, 0) for cell in cells)))
        yield ",".join([*cells, "yes" if random.random() < chance else "no"])


def ratings(random: Random) -> Iterator[str]:
    """Ratings from 1 to 5 for half of all pairs: two biases, a product of rank 2, and noise."""
    users, items = (
        [(normal(random, 0.3), normal(random, 0.8), normal(random, 0.8)) for _ in range(count)]
        for count in (100, 80)
    )
    pairs = sorted(((u, i) for u in range(100) for i in range(80)), key=lambda _: random.random())
    for user, item in pairs[:4000]:
        p, q = users[user], items[item]
        liking = 3 + p[0] + q[0] + p[1] * q[1] + p[2] * q[2] + normal(random, 0.2)
        yield f"{user},{item},{min(max(round(liking), 1), 5)}"


def stories(random: Random) -> Iterator[str]:
    """Sentences that repeat a name or a thing, so that looking back pays."""
    for _ in range(700):
        a = pick(random, NAMES)
        b = pick(random, [name for name in NAMES if name != a])
        yield pick(random, PLOTS).format(a=a, b=b, colour=pick(random, COLOURS), thing=pick(random, THINGS))


def houses(random: Random) -> Iterator[str]:
    """A price in thousands from the size, the age, the district and a garden. Some of each are unknown."""
    for number in range(600):
        area, built = round(110 + normal(random, 25)), 1920 + int(random.random() * 100)
        district, garden = pick(random, list(HOUSE_PRICES)), random.random() < 0.4
        price = 2 * area + 0.5 * (built - 1920) + HOUSE_PRICES[district] + 25 * garden + normal(random, 8)
        known = [(area, "", 0.04), (built, "NA", 0.15), (garden, "?", 0.1), (district, "", 0.04)]
        cells = [mark if random.random() < share else value for value, mark, share in known]
        yield ",".join(map(str, [f"H{number:03}", *cells, round(price)]))


def outfits(random: Random) -> Iterator[str]:
    """In LIBSVM's format: whether three garments go together, which only their pairs tell."""
    styles = [(normal(random, 1), normal(random, 1)) for _ in range(36)]
    for _ in range(2000):
        worn = [12 * kind + int(random.random() * 12) for kind in range(3)]
        harmony = sum(
            a * b for i, j in combinations(worn, 2) for a, b in zip(styles[i], styles[j], strict=True)
        )
        yield " ".join([str(int(harmony > 0)), *(f"{garment}:1" for garment in worn)])


def reviews(random: Random) -> Iterator[str]:
    """Three remarks, of which most agree with the verdict."""
    for _ in range(500):
        verdict, remarks = pick(random, ("good", "bad")), []
        for _ in range(3):
            word = pick(random, PRAISE if (verdict == "good") == (random.random() < 0.9) else BLAME)
            thing, colour, name = (pick(random, choices) for choices in (THINGS, COLOURS, NAMES))
            remarks.append(pick(random, REMARKS).format(word=word, thing=thing, colour=colour, name=name))
        yield f'"{" ".join(remarks)}",{verdict}'


def files() -> dict[str, list[str]]:
    """The lines of each file. Every fifth row of the clicks and the ratings is held out."""
    made = {
        "stories.txt": list(stories(Random(0))),
        "houses.csv": ["id,area,built,garden,district,price", *houses(Random(3))],
        "outfits.svm": list(outfits(Random(4))),
        "reviews.csv": ["review,verdict", *reviews(Random(5))],
    }
    for name, header, rows in (
        ("clicks", ",".join([*CLICK_COLUMNS, "clicked"]), list(clicks(Random(1)))),
        ("ratings", "user,item,rating", list(ratings(Random(2)))),
    ):
        made[f"{name}_train.csv"] = [header, *(row for i, row in enumerate(rows) if i % 5 != 4)]
        made[f"{name}_test.csv"] = [header, *rows[4::5]]
    return made


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for name, lines in files().items():
        (folder / name).write_text("\n".join(lines) + "\n")
