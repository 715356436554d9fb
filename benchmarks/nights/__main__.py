import tempfile

from benchmarks import nights
from benchmarks.common import arguments, print_header, print_row
from benchmarks.nights.month import Nightly, Obvious
from benchmarks.nights.scenarios import Season
from benchmarks.nights.worlds import Game, Http
from ringfence_core.logs import configure_logging

COMPARED = ["unchanging", "farm_joins"]
OTHERS = [
    "farm_from_the_start",
    "one_busy_entity",
    "creeping_farm",
    "game_patch",
    "bad_windows",
    "features_change",
]

parser = arguments(nights.__doc__)
parser.add_argument("--scenarios", nargs="+", default=COMPARED + OTHERS)
parser.add_argument("--nights", type=int, default=30)
options = parser.parse_args()
configure_logging("error")
print_header("Traffic", "Scenario", "Trainer", "Figures")
for world in (Game(), Http(options.data)):
    for scenario in options.scenarios:
        with tempfile.TemporaryDirectory() as store:
            trainers = {"Ringfence": Nightly(store, world.features)}
            if scenario in COMPARED:
                trainers |= {"on everything": Obvious(False), "on what passed": Obvious(True)}
            for name, trainer in trainers.items():
                figures = getattr(Season(world, options.nights), scenario)(trainer)
                shown = (
                    f"{k} {v:.2f}" if isinstance(v, float) else f"{k} {v}"
                    for k, v in figures.items()
                )
                print_row(world.name, scenario, name, "; ".join(shown))
