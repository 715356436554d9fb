"""Runs the scenarios of nightly refits, and prints a table of their figures."""

import tempfile

from benchmarks import nights
from benchmarks.common import arguments, print_header, print_row
from benchmarks.nights.month import Naive, Nightly
from benchmarks.nights.scenarios import Season
from benchmarks.nights.worlds import Game, Http
from ringfence_core.logs import configure_logging

COMPARED = ["unchanging", "farm_joins"]
OTHERS = [
    "farm_from_the_start",
    "one_busy_entity",
    "creeping_farm",
    "game_patch",
    "early_patch",
    "holiday",
    "bad_windows",
    "features_change",
]

parser = arguments(nights.__doc__)
parser.add_argument("--worlds", nargs="+", choices=["game", "http"], default=["game", "http"])
parser.add_argument("--scenarios", nargs="+", default=COMPARED + OTHERS)
parser.add_argument("--players", type=int, nargs="+", default=[20_000])
parser.add_argument("--seeds", type=int, nargs="+", default=[0])
parser.add_argument("--nights", type=int, default=30)
parser.add_argument("--naive", action="store_true", help="also run a trainer that only fits rows")
options = parser.parse_args()
configure_logging("error")


def run(world, scenario, players, seed):
    with tempfile.TemporaryDirectory() as store:
        trainers = {"Ringfence": Nightly(store, world.features)}
        if options.naive and scenario in COMPARED:
            trainers["naive"] = Naive()
        for name, trainer in trainers.items():
            figures = getattr(Season(world, players, options.nights, seed), scenario)(trainer)
            shown = (f"{k} {round(v, 2) if type(v) is float else v}" for k, v in figures.items())
            print_row(world.name, scenario, players, seed, name, "; ".join(shown))


print_header("Traffic", "Scenario", "Players", "Seed", "Trainer", "Figures")
for world in (Game() if name == "game" else Http(options.data) for name in options.worlds):
    for scenario in options.scenarios:
        for players in options.players:
            for seed in options.seeds:
                run(world, scenario, players, seed)
