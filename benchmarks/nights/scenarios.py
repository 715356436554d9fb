"""Each scenario returns its figures. False alerts are multiples of the budget."""

from dataclasses import dataclass, replace

import numpy as np

import ringfence
from benchmarks.nights.month import as_records
from ringfence.demo.world import Visits
from ringfence_core.detector import DEFAULT_ALERT_RATE
from ringfence_schemas.records import Record, Records

FIRST_DAY = 20_094
"""2025-01-06, a Monday."""
WEEK = 7
FARM_SHARE = 0.01


@dataclass
class Season:
    world: object
    players: int = 20_000
    nights: int = 30
    seed: int = 0
    measured_accounts: int = 50_000
    """Each rate is measured on a day's events of about this many accounts."""

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.today = FIRST_DAY
        self.population = self.world.players(self.players, self.rng)
        self._newcomers = self.world.players(self.measured_accounts, self.rng)
        self._farm = self.world.farm(int(FARM_SHARE * self.players), self.rng)

    def day(self, *bots):
        """Today's traffic. The date then moves on."""
        visits = Visits.merge(each.play(self.today, self.rng) for each in (self.population, *bots))
        self.today += 1
        self.population = self.population.after_churn(self.rng)
        return visits

    def returning(self):
        """The current players' next day, simulated several times to reduce the noise."""
        repeats = range(max(self.measured_accounts // self.players, 1))
        return Visits.merge(self.population.play(self.today, self.rng) for _ in repeats)

    def newcomers(self):
        return self._newcomers.play(self.today, self.rng)

    def false_alerts(self, trainer, visits=None):
        visits = self.returning() if visits is None else visits
        return float(trainer.flagged(visits)) / DEFAULT_ALERT_RATE

    def farm_flagged(self, trainer):
        return float(trainer.flagged(self._farm.play(self.today, self.rng)))

    def month(self, trainer, traffic):
        """`traffic` gives each night's events. Rates are measured after the first week."""
        rates = []
        for night in range(self.nights):
            trainer.night(traffic(night))
            if night >= min(WEEK, self.nights) - 1:
                groups = self.returning(), self.newcomers()
                rates.append([self.false_alerts(trainer, visits) for visits in groups])
        spans = np.quantile(rates, [0, 0.5, 1], axis=0).T.round(2).tolist()
        promoted = getattr(trainer, "promoted", self.nights)
        return {"returning": spans[0], "newcomers": spans[1], "promoted": promoted}

    def unchanging(self, trainer):
        served = []

        def traffic(night):
            visits = self.day()
            if night and hasattr(trainer, "serve"):
                served.append(trainer.serve(visits))
            return visits

        figures = self.month(trainer, traffic)
        if served:
            flagged, marked = map(np.concatenate, zip(*served, strict=True))
            figures |= {"alerts": int(flagged.sum()), "marked": int((flagged & marked).sum())}
        return figures

    def farm_joins(self, trainer):
        figures = self.month(trainer, lambda night: self.day(*[self._farm][:night]))
        return figures | {"farm flagged": self.farm_flagged(trainer)}

    def farm_from_the_start(self, trainer):
        trainer.night(self.day(self._farm))
        return {"farm flagged": self.farm_flagged(trainer)} | self.one_verdict(trainer)

    def one_verdict(self, trainer):
        """An analyst opens the next day's queue, and gives one verdict before that night's refit.

        Each verdict has a copy of the store. `all bots` is the farm as a perfect search finds it.
        """
        bots = self._farm.play(self.today, self.rng)
        visits = self.day() + bots
        queue = ringfence.triage(visits.features, visits.ids, visits.ts, self.seed)
        order = np.array(queue.next(len(visits)))
        is_bot = np.isin(order, bots.ids)
        members = next((farm.entities for farm in queue.farms()), [])
        figures = {
            "bots among the first 20": int(is_bot[:20].sum()),
            "first farm": len(members),
            "bots in it": int(np.isin(members, bots.ids).sum()),
        }
        subjects = {"first farm": members, "one bot": order[is_bot][:1], "all bots": order[is_bot]}
        for subject, entities in subjects.items():
            if not len(entities):
                continue
            with trainer.copy() as judged:
                farm = subject if len(entities) > 1 else None
                judged.decide(dict.fromkeys(map(int, entities), "anomalous"), farm)
                judged.night(visits)
                figures[f"verdict on {subject}: flagged"] = self.farm_flagged(judged)
                figures[f"verdict on {subject}: false alerts"] = self.false_alerts(judged)
        return figures

    def one_busy_entity(self, trainer):
        """A bot sends a third of all events, which is the worst case for the threshold."""
        busy = self.world.farm(self.players // 2, self.rng)

        def traffic(_):
            flood = busy.play(self.today, self.rng)
            return self.day() + replace(flood, ids=np.zeros_like(flood.ids))

        return self.month(trainer, traffic)

    def creeping_farm(self, trainer):
        def traffic(night):
            return self.day(self.world.creeping(self._farm, night / (self.nights - 1)))

        figures = self.month(trainer, traffic) | {"farm flagged": self.farm_flagged(trainer)}
        return figures | self.one_verdict(trainer)

    def game_patch(self, trainer, days_before=WEEK + 1):
        """The patch comes late in a day, so the first window holds both populations."""
        patched = self.world.patched
        trainer.ban(self.world.farm(10, self.rng).play(self.today, self.rng)[:10])
        for _ in range(days_before):
            trainer.night(self.day())
        coming = self.returning()
        marked = trainer.serve(coming[:5000] + patched(coming[5000:]))[1]
        figures = {
            "marked before": bool(marked[:5000].any()),
            "events until the mark": int(np.append(marked[5000:], True).argmax()),
            "false alerts": self.false_alerts(trainer, patched(coming)),
        }
        visits = self.day()
        cut = len(visits) * 9 // 10
        trainer.night(visits[:cut] + patched(visits[cut:]))
        rates = [self.false_alerts(trainer, patched(self.returning()))]
        for _ in range(min(self.nights, WEEK + 1) - 1):
            trainer.night(patched(self.day()))
            rates.append(self.false_alerts(trainer, patched(self.returning())))
        farm = float(trainer.flagged(patched(self._farm.play(self.today, self.rng))))
        return figures | {"after each refit": np.round(rates, 2).tolist(), "farm flagged": farm}

    def holiday(self, trainer):
        """For two days everybody plays as if patched, and then as before."""
        for _ in range(WEEK + 1):
            trainer.night(self.day())
        for _ in range(2):
            trainer.night(self.world.patched(self.day()))
        rates = [self.false_alerts(trainer)]
        for _ in range(min(self.nights, WEEK + 1)):
            trainer.night(self.day())
            rates.append(self.false_alerts(trainer))
        return {"each day after": np.round(rates, 2).tolist()}

    def early_patch(self, trainer):
        """Like `game_patch`, but before any model has seen a whole week."""
        return self.game_patch(trainer, days_before=1)

    def bad_windows(self, trainer):
        trainer.night(self.day())
        first, stuck = trainer.store.current(), self.day()
        stuck.features[:, 1] = 0
        garbage = (Record(0, n, n, None, self.rng.bytes(50), None) for n in range(1000))
        trainer.read(as_records(stuck[:0], trainer.names))
        trainer.read(Records.of("inputs", garbage))
        trainer.night(stuck)
        causes = dict(zip(["empty", "garbage", "stuck"], trainer.refusals, strict=False))
        return {"model stays": trainer.store.current() == first, **causes}

    def features_change(self, trainer):
        trainer.night(self.day())
        figures, names = {}, trainer.names

        def added(visits):
            new = self.rng.random((len(visits), 1), np.float32)
            return replace(visits, features=np.hstack([visits.features, new]))

        def dropped(visits):
            return replace(visits, features=visits.features[:, 1:])

        for change, trainer.names in [(added, (*names, "new")), (dropped, names[1:])]:
            name = change.__name__
            figures[f"{name}: meanwhile"] = self.false_alerts(trainer, change(self.returning()))
            trainer.night(change(self.day()))
            figures[f"{name}: adopted"] = trainer.store.load().layout.names == trainer.names
            figures[f"{name}: afterwards"] = self.false_alerts(trainer, change(self.returning()))
        return figures
