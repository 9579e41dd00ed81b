"""The arithmetic of the seven standard generators. Each yields blocks of columns and labels without end."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from feat.data._table import Batch, Categorical, Column, Name, Table

BLOCK_ROWS = 16_384  # always drawn whole, so that a row does not depend on the stream's length

Blocks = Iterator[Batch]
Flags = NDArray[np.bool_]

_SEA_LIMITS = (8, 9, 7, 9.5)
# The lit segments of each digit: top, upper left, upper right, middle, lower left, lower right, bottom.
_DIGITS = "1110111 0010010 1011101 1011011 0111010 1101011 1101111 1010010 1111111 1111011"
_SEGMENTS = np.array([list(map(int, digit)) for digit in _DIGITS.split()], np.int8).T
_LED_IRRELEVANT = 17
_STAGGER = {
    "size": ("small", "medium", "large"),
    "color": ("red", "blue", "green"),
    "shape": ("circle", "square", "triangle"),
}


def _uniform(random: Generator, n_columns: int) -> NDArray[np.float32]:
    """Random bits as the fraction of a float from 1 to 2, less 1: twice as fast as `Generator.random`."""
    bits = random.bit_generator.random_raw(n_columns * BLOCK_ROWS // 2).view(np.uint32)
    bits >>= 9
    bits |= np.float32(1).view(np.uint32)
    cells = bits.view(np.float32).reshape(n_columns, BLOCK_ROWS)
    cells -= 1
    return cells


def _codes(random: Generator, n_values: int) -> NDArray[np.int8]:
    return (_uniform(random, 1)[0] * n_values).astype(np.int8)


def _flipped(random: Generator, labels: Flags, chance: float) -> Flags:
    return labels ^ (_uniform(random, 1)[0] < chance) if chance else labels


def _numbered(columns: Any) -> dict[Name, Column]:
    return {f"x{i}": cells for i, cells in enumerate(columns)}


def _block(columns: dict[Name, Column], labels: NDArray[Any], n_classes: int = 2) -> Batch:
    codes = labels.view(np.int8) if labels.dtype == bool else labels
    return Batch(Table(columns, len(codes)), Categorical(codes, tuple(range(n_classes))))


def balanced(random: Generator, blocks: Blocks) -> Blocks:
    """Equal classes, by leaving out rows of the commoner one. The order is random: turns could be learned."""
    for block in blocks:
        sides = [np.flatnonzero(block.labels.codes == label) for label in (0, 1)]
        if fewer := min(map(len, sides)):
            yield block[random.permutation(np.concatenate([side[:fewer] for side in sides]))]


def sea(random: Generator, variant: int, noise: float) -> Blocks:
    while True:
        x = _uniform(random, 3)
        x *= 10
        yield _block(_numbered(x), _flipped(random, x[0] + x[1] > _SEA_LIMITS[variant], noise))


def sine(random: Generator, classification_function: int, has_noise: bool) -> Blocks:
    while True:
        x = _uniform(random, 4 if has_noise else 2)
        curve = np.sin(x[1]) if classification_function < 2 else 0.5 + 0.3 * np.sin(3 * np.pi * x[1])
        yield _block(_numbered(x), x[0] >= curve if classification_function % 2 else x[0] < curve)


def stagger(random: Generator, classification_function: int) -> Blocks:
    while True:
        size, color, shape = codes = [_codes(random, 3) for _ in _STAGGER]
        concepts = ((size == 0) & (color == 0), (color == 2) | (shape == 0), size > 0)
        named = zip(_STAGGER.items(), codes, strict=True)
        columns: dict[Name, Column] = {name: Categorical(cells, values) for (name, values), cells in named}
        yield _block(columns, concepts[classification_function])


def led(
    random: Generator, noise_percentage: float, irrelevant_features: bool, n_drift_features: int
) -> Blocks:
    while True:
        digits = _codes(random, 10)
        lights = list(_SEGMENTS.take(digits, axis=1) ^ (_uniform(random, len(_SEGMENTS)) < noise_percentage))
        if irrelevant_features:
            bits = np.unpackbits(np.frombuffer(random.bytes(_LED_IRRELEVANT * BLOCK_ROWS // 8), np.uint8))
            lights += list(bits.view(np.int8).reshape(_LED_IRRELEVANT, -1))
        for segment in range(n_drift_features):
            other = len(_SEGMENTS) + segment
            lights[segment], lights[other] = lights[other], lights[segment]
        yield _block(_numbered(Categorical(cells, (0, 1)) for cells in lights), digits, 10)


def hyperplane(
    random: Generator,
    n_features: int,
    n_drift_features: int,
    mag_change: float,
    noise_percentage: float,
    sigma: float,
) -> Blocks:
    weights = random.random(n_features)
    backwards = np.zeros(n_features, bool)
    while True:
        x = _uniform(random, n_features)
        side = np.zeros(BLOCK_ROWS, np.float32)
        for i in range(n_features):
            course = weights[i : i + 1]
            if mag_change and i < n_drift_features:
                turned = np.logical_xor.accumulate(_uniform(random, 1)[0] < sigma) ^ backwards[i]
                course = weights[i] + mag_change * np.cumsum(1 - 2 * turned.view(np.int8), dtype=np.int32)
                weights[i], backwards[i] = course[-1], turned[-1]
            side += course.astype(np.float32) * (x[i] - 0.5)
        yield _block(_numbered(x), _flipped(random, side >= 0, noise_percentage))


def random_rbf(
    random: Generator,
    seed_model: int,
    n_classes: int,
    n_features: int,
    n_centroids: int,
    change_speed: float,
    n_drift_centroids: int,
) -> Blocks:
    model = np.random.default_rng(seed_model)
    centres, headings = model.random((2, n_features, n_centroids))
    spreads, weights = model.random((2, n_centroids), np.float32)
    classes = model.integers(n_classes, size=n_centroids, dtype=np.int32)
    speeds = change_speed * headings / np.sqrt((headings**2).sum(axis=0))
    speeds[:, n_drift_centroids:] = 0
    steps = np.arange(BLOCK_ROWS, dtype=np.float32)
    chances = weights.astype(float) / weights.sum(dtype=float)
    for start in itertools.count(0, BLOCK_ROWS):
        chosen = random.permutation(
            np.repeat(np.arange(n_centroids), random.multinomial(BLOCK_ROWS, chances))
        )
        x = _uniform(random, n_features)
        x -= 0.5
        length = np.sqrt(np.square(x).sum(axis=0)) + np.float32(1e-30)
        x *= random.standard_normal(BLOCK_ROWS, np.float32) * spreads[chosen] / length
        # A centre that bounces between 0 and 1 is where a free one would be, folded with a period of 2.
        starts = ((centres + speeds * start) % 2).astype(np.float32)
        for cells, place, speed in zip(x, starts, speeds.astype(np.float32), strict=True):
            centre = place.take(chosen)
            if change_speed:
                centre += speed.take(chosen) * steps
                centre = np.abs(centre - 2 * np.rint(centre / 2))
            cells += centre
        yield _block(_numbered(x), classes[chosen], n_classes)


def _agrawal_label(function: int, row: dict[str, NDArray[Any]]) -> Flags:
    """Agrawal, Imielinski and Swami's ten functions. Money is in thousands."""
    salary, loan, level = row["salary"], row["loan"], row["elevel"]
    income = salary + row["commission"]
    band = (row["age"] >= 40).view(np.int8) + (row["age"] >= 60)

    def within(cells: NDArray[Any], lowest_by_age: tuple[int, int, int], span: Any) -> Flags:
        lowest = np.array(lowest_by_age, np.float32).take(band)
        return (lowest <= cells) & (cells <= lowest + span)

    def schooled() -> Flags:
        return within(level, (0, 1, 2), 1 + (band > 0).view(np.int8))

    def earning(cells: NDArray[Any]) -> Flags:
        return within(cells, (50, 75, 25), 50)

    def equity() -> NDArray[Any]:
        return row["hvalue"] * np.maximum(row["hyears"] - 20, 0) / 10

    functions: tuple[Callable[[], Any], ...] = (
        lambda: band != 1,
        lambda: earning(salary),
        schooled,
        lambda: np.where(schooled(), within(salary, (25, 50, 50), 50), within(salary, (50, 75, 25), 50)),
        lambda: np.where(
            earning(salary), within(loan, (100, 200, 300), 200), within(loan, (200, 300, 100), 200)
        ),
        lambda: earning(income),
        # From here on 1 is the paper's group B, which has no disposable income, as it is in river.
        lambda: income * 2 / 3 - loan / 5 <= 20,
        lambda: income * 2 / 3 - 5 * level <= 20,
        lambda: income * 2 / 3 - 5 * level - loan / 5 <= 10,
        lambda: income * 2 / 3 - 5 * level + equity() / 5 <= 10,
    )
    return functions[function]()


def agrawal(random: Generator, classification_function: int, perturbation: float) -> Blocks:
    categories = {"elevel": range(5), "car": range(1, 21), "zipcode": range(9)}
    ranges: dict[str, Any] = {
        "salary": (20, 150),
        "commission": (10, 75),
        "age": (20, 80),
        "hyears": (1, 30),
        "loan": (0, 500),
    }
    while True:
        salary, commission, age, hvalue, hyears, loan = _uniform(random, 6)
        codes = {name: _codes(random, len(values)) for name, values in categories.items()}
        salary = 20 + 130 * salary
        usual_value = np.float32(100) * (9 - codes["zipcode"])
        row: dict[str, NDArray[Any]] = {
            "salary": salary,
            "commission": (10 + 65 * commission) * (salary < 75),
            "age": np.floor(61 * age) + 20,
            **codes,
            "hvalue": usual_value * (0.5 + hvalue),
            "hyears": np.floor(30 * hyears) + 1,
            "loan": 500 * loan,
        }
        labels = _agrawal_label(classification_function, row)
        if perturbation:
            for name, (least, most) in {**ranges, "hvalue": (usual_value / 2, usual_value * 1.5)}.items():
                moved = row[name] + perturbation * (most - least) * (2 * _uniform(random, 1)[0] - 1)
                moved = np.clip(moved, least, most) * (row[name] > 0)  # no commission stays none
                row[name] = np.rint(moved) if name in ("age", "hyears") else moved
        for name in ("salary", "commission", "hvalue", "loan"):
            row[name] *= 1000
        columns: dict[Name, Column] = {
            name: Categorical(cells, tuple(categories[name])) if name in categories else cells
            for name, cells in row.items()
        }
        yield _block(columns, labels)
