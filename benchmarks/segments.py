"""One model with segments, beside one pooled model and a separate model for each. Simulated."""

import warnings

import numpy as np
import pandas as pd

import ringfence
from benchmarks.common import arguments, print_header, print_row
from ringfence.demo import game

# For each world: each segment's share of the players, and how far its features are scaled.
WORLDS = {
    "a region of 10%": {"main": (0.9, 0), "region": (0.1, 0.7)},
    "five classes": {f"class {n}": (s, 0.5) for n, s in enumerate([0.5, 0.25, 0.15, 0.07, 0.03])},
    "200 servers": {f"server {n}": (0.005, 0.1) for n in range(200)},
}
TEST_ROWS = 400_000


class World:
    """Each segment scales each feature by a factor of its own, and bends it by a power."""

    def __init__(self, segments, seed):
        self.names, self.rng = list(segments), np.random.default_rng(seed)
        self.shares, sizes = np.array(list(segments.values())).T
        shape = len(segments), len(game.FEATURES)
        self.factors = self.rng.lognormal(0, sizes[:, None], shape)
        self.powers = self.rng.lognormal(0, sizes[:, None] / 4, shape)
        self.typical = np.nanmean(game.players(5000, self.rng), axis=0)

    def frame(self, rows, segments):
        bent = self.typical * (rows / self.typical) ** self.powers[segments]
        frame = pd.DataFrame(bent * self.factors[segments], columns=game.FEATURES)
        return frame.assign(segment=np.array(self.names)[segments])

    def players(self, count, evenly=False):
        segments = self.rng.choice(len(self.names), count, p=None if evenly else self.shares)
        return self.frame(game.players(count, self.rng), segments)

    def bots(self, count):
        kinds = game.BOTS.values()
        rows = np.vstack([game.profiles(kind, count // len(kinds), self.rng) for kind in kinds])
        return self.frame(rows, self.rng.choice(len(self.names), len(rows), p=self.shares))

    def impostors(self, count):
        """Ordinary players of one segment, who turn up in another."""
        own = self.rng.integers(len(self.names), size=count)
        other = (own + self.rng.integers(1, len(self.names), count)) % len(self.names)
        frame = self.frame(game.players(count, self.rng), own)
        return frame.assign(segment=np.array(self.names)[other])


def contenders(training, rate, seed):
    """Each is a function from a frame to its alerts."""
    options = {"feature_names": game.FEATURES, "alert_rate": rate, "seed": seed, "device": "cpu"}
    pooled = ringfence.fit(training, **options)
    yield "pooled", lambda frame: pooled.score(frame).anomaly
    segmented = ringfence.fit(training, segment_by="segment", **options)
    yield "with segments", lambda frame: segmented.score(frame).anomaly
    if training.segment.nunique() > 10:
        return
    each = {name: ringfence.fit(own, **options) for name, own in training.groupby("segment")}

    def separately(frame):
        alerts = np.zeros(len(frame), bool)
        for name, rows in frame.groupby("segment").indices.items():
            alerts[rows] = each[name].score(frame.iloc[rows]).anomaly
        return alerts

    yield "a model each", separately


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--players", type=int, default=100_000)
    parser.add_argument("--rate", type=float, default=0.01)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header("World", "Model", "Lowest", "Highest", "In range", "New", "Bots", "Impostors")
    for name, segments in WORLDS.items():
        found = {}
        for seed in options.seeds:
            world = World(segments, seed)
            training, bots = world.players(options.players), world.bots(6000)
            # Each segment's own rate is measured on about 200 false alerts or more.
            count = min(max(TEST_ROWS, int(200 * len(segments) / options.rate)), 10 * TEST_ROWS)
            tested, impostors = world.players(count, evenly=True), world.impostors(6000)
            new = world.players(TEST_ROWS // 4).assign(segment="new")
            for model, alerts in contenders(training, options.rate, seed):
                rates = pd.Series(alerts(tested)).groupby(tested.segment).mean() / options.rate
                as_new = np.nan if model == "a model each" else alerts(new).mean() / options.rate
                caught = alerts(bots).mean(), alerts(impostors).mean()
                found.setdefault(model, []).append((rates.to_numpy(), as_new, *caught))
        for model, runs in found.items():
            rates, *others = zip(*runs, strict=True)
            rates, (as_new, *caught) = np.concatenate(rates), np.mean(others, axis=1)
            in_range = ((rates >= 0.7) & (rates <= 1.4)).mean()
            figures = (f"{each:.2f}" for each in (rates.min(), rates.max()))
            shares = (f"{each:.0%}" for each in caught)
            print_row(name, model, *figures, f"{in_range:.0%}", f"{as_new:.2f}", *shares)


if __name__ == "__main__":
    main()
