"""Each scenario returns its figures. False alerts are multiples of the budget, on fresh rows."""

from dataclasses import dataclass

import numpy as np

from benchmarks.nights.month import records_of
from ringfence_core.detector import DEFAULT_ALERT_RATE

FRESH_ROWS = 100_000
FARM_SHARE = 0.01


@dataclass
class Season:
    world: object
    nights: int = 30
    events: int = 70_000
    """A day. The trainer calibrates on 30% of them."""

    def __post_init__(self):
        self.rng = np.random.default_rng(0)
        self._fresh = self.world.normal(FRESH_ROWS, self.rng)
        self._farm = self.world.farm(2000, self.rng)

    def day(self, farm=None):
        bots = [farm(int(FARM_SHARE * self.events), self.rng)] if farm else []
        return self.rng.permutation(
            np.concatenate([self.world.normal(self.events, self.rng), *bots])
        )

    def false_alerts(self, trainer, change=lambda rows: rows):
        return round(trainer.flagged(change(self._fresh)) / DEFAULT_ALERT_RATE, 2)

    def month(self, trainer, traffic):
        """`traffic` gives a night's arguments for the trainer."""
        rates = []
        for night in range(self.nights):
            trainer.night(*traffic(night))
            rates.append(self.false_alerts(trainer))
        third = max(self.nights // 3, 1)
        return {
            "nights in range": sum(0.5 <= rate <= 2 for rate in rates),
            "first third": np.mean(rates[:third]),
            "last third": np.mean(rates[-third:]),
            "promoted": getattr(trainer, "promoted", self.nights),
        }

    def unchanging(self, trainer):
        return self.month(trainer, lambda _: [self.day()])

    def farm_joins(self, trainer):
        figures = self.month(trainer, lambda night: [self.day(self.world.farm if night else None)])
        return figures | {"farm flagged": trainer.flagged(self._farm)}

    def farm_from_the_start(self, trainer):
        trainer.night(self.day(self.world.farm))
        before = trainer.flagged(self._farm)
        trainer.judge(self.world.farm(10, self.rng))
        trainer.night(self.day(self.world.farm))
        return {
            "farm flagged at first": before,
            "after ten verdicts": trainer.flagged(self._farm),
            "false alerts": self.false_alerts(trainer),
        }

    def one_busy_entity(self, trainer):
        """It is a bot, which is the worst case for the other entities' threshold."""

        def traffic(night):
            busy = self.world.farm(self.events // 2, self.rng)
            others = range(night * self.events, (night + 1) * self.events)
            order = self.rng.permutation(len(busy) + self.events)
            entities = np.array([-1] * len(busy) + list(others))[order].tolist()
            return np.concatenate([busy, self.day()])[order], entities

        return self.month(trainer, traffic)

    def creeping_farm(self, trainer):
        def traffic(night):
            progress = night / (self.nights - 1)
            return [self.day(lambda count, rng: self.world.creeping_farm(count, rng, progress))]

        return self.month(trainer, traffic) | {"farm flagged": trainer.flagged(self._farm)}

    def game_patch(self, trainer):
        patched = self.world.patched
        trainer.judge(self.world.farm(10, self.rng))
        trainer.night(self.day())
        before, after = self.day(), patched(self.day())
        figures = {
            "drift before": trainer.drifted(before),
            "drift after": trainer.drifted(after),
            "false alerts": self.false_alerts(trainer, patched),
        }
        # The patch comes late in the day, so the first window holds both populations.
        cut = self.events * 9 // 10
        trainer.night(np.concatenate([before[:cut], after[cut:]]))
        figures["after one refit"] = self.false_alerts(trainer, patched)
        trainer.night(patched(self.day()))
        return figures | {"after two": self.false_alerts(trainer, patched)}

    def bad_windows(self, trainer):
        trainer.night(self.day())
        first, stuck = trainer.store.current(), self.day()
        stuck[:, 1] = 0
        trainer.read(records_of([]))
        trainer.read(records_of([self.rng.bytes(50) for _ in range(1000)]))
        trainer.night(stuck)
        causes = dict(zip(["empty", "garbage", "stuck"], trainer.refusals, strict=False))
        return {"model stays": trainer.store.current() == first, **causes}

    def features_change(self, trainer):
        trainer.night(self.day())
        figures, names = {}, trainer.names
        changes = {
            "added": ((*names, "new"), lambda r: np.column_stack([r, self.rng.random(len(r))])),
            "dropped": (names[1:], lambda rows: rows[:, 1:]),
        }
        for change, (trainer.names, reshape) in changes.items():
            figures[f"{change}: false alerts meanwhile"] = self.false_alerts(trainer, reshape)
            trainer.night(reshape(self.day()))
            figures[f"{change}: adopted"] = trainer.store.load().layout.names == trainer.names
            figures[f"{change}: false alerts"] = self.false_alerts(trainer, reshape)
        return figures
