"""One run of the trainer: window -> clean -> fit -> calibrate -> gate -> publish."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import structlog

from ringfence_core.detector.model import Model
from ringfence_core.store.documents import Pointer, Refit, Training
from ringfence_core.store.files import StoreError
from ringfence_core.store.models import ModelStore
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.batch import Matrix, rearranged
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_schemas.sources import EventSource
from ringfence_trainer.cleaning import new_crowds
from ringfence_trainer.fitting import Options, TooLittleDataError, fit_split
from ringfence_trainer.gate import GateInputs, judge
from ringfence_trainer.known_anomalies import lookalikes
from ringfence_trainer.sampling import ReadStats, Sample, take_sample

log = structlog.get_logger()

# More than `fit` holds out: a night has rows to spare, and the threshold should not wander.
CALIBRATION_SHARE = 0.3
GATE_SHARE = 0.1


class NotPromotedError(RingfenceError):
    """The run worked, and its result is that the current model stays."""

    exit_code = 3


def refit(
    source: EventSource, location: str, options: Options, feedback: Feedback | None = None
) -> str:
    """Returns the new version, which is now the current one. The store hears how the run ended."""
    store = ModelStore(location)
    try:
        version = _Run(source, store, VerdictStore(location), options, feedback).publish()
    except (NotPromotedError, TooLittleDataError) as error:
        store.record_refit(Refit(datetime.now(UTC), "refused", str(error)))
        raise NotPromotedError(str(error)) from None
    except RingfenceError as error:
        store.record_refit(Refit(datetime.now(UTC), "failed", str(error)))
        raise
    store.record_refit(Refit(datetime.now(UTC), "promoted"))
    return version


class _Run:
    def __init__(
        self,
        source: EventSource,
        store: ModelStore,
        verdicts: VerdictStore,
        options: Options,
        feedback: Feedback | None,
    ) -> None:
        self._source = source
        self._store = store
        self._verdicts = verdicts
        self._pointer = store.pointer()
        self._current, self._reference = _load_current(store, self._pointer)
        self._options = options
        self._ledger = VerdictLedger(verdicts.read())
        if feedback:
            feedback.collect(self._ledger)

    def publish(self) -> str:
        candidate, training = self._train()
        version = self._store.add(candidate, training)
        causes = [f"{check.name}: {check.finding}" for check in training.failures]
        if self._store.pointer() != self._pointer:
            causes.append("another version was promoted while this one was trained")
        elif self._pointer and self._pointer.by == "rollback":
            causes.append(f"the store is held at {self._pointer.version} by a rollback")
        if causes:
            raise NotPromotedError(
                f"{version} is kept but not promoted. {'; '.join(causes)}."
                f" To serve it anyway: ringfence models promote {version}"
            )
        self._store.promote(version, by="trainer")
        log.info("model promoted", model=version, store=self._store.name)
        return version

    def _train(self) -> tuple[Model, Training]:
        layout, sample, stats = self._read()
        known = np.concatenate(
            [self._ledger.examples("anomalous", layout), *self._source.anomalies(layout)]
        )
        rows = {"read": stats.events, "refused": stats.refused.total()}
        rows |= {"excluded": stats.excluded, "sampled": len(sample), "known_anomalies": len(known)}
        sample = self._clean(sample, layout, known, rows)
        # With no model to compare with, the gate needs no rows of its own.
        gate_share = GATE_SHARE if self._current else 0
        held_out, unseen, training = sample.split(CALIBRATION_SHARE, gate_share)
        rows |= {"training": len(training), "calibration": len(held_out), "gate": len(unseen)}
        log.info(
            "window read", source=self._source.name, **rows, features=layout.names or layout.width
        )
        options = self._inherited(layout)
        try:
            candidate = fit_split(training.features, held_out.features, layout, options, known)
        except TooLittleDataError as error:
            raise TooLittleDataError(f"{error}{stats.causes}{self._source.remark}") from None
        if shortfall := candidate.calibration.shortfall(options.alert_rate):
            log.warning(shortfall)
        trial = GateInputs(
            candidate, self._current, self._reference, sample, unseen.features, known, stats
        )
        window = int(sample.ts.min()), int(sample.ts.max())
        made = self._source.name, options.seed, options.device.type, window, rows
        return candidate, Training(*made, judge(trial))

    def _read(self) -> tuple[Layout, Sample, ReadStats]:
        # Where nothing can be read, any layout will do to count the causes.
        layout = self._source.layout(self._current.layout if self._current else None) or Layout(1)
        batches = self._ledger.attach_examples_from_events(self._source.batches(layout), layout)
        exclusions = self._ledger.exclusions()
        sample, stats = take_sample(batches, layout.width, self._options.seed, exclusions.allow)
        self._verdicts.add(self._ledger.changes())
        return layout, sample, stats

    def _clean(self, sample: Sample, layout: Layout, known: Matrix, rows: dict[str, int]) -> Sample:
        suspect = lookalikes(sample.features, known, self._options.seed)
        rows["lookalikes"] = int(suspect.sum())
        if (current := self._current) and self._reference is not None:
            readable = rearranged(sample.features, layout, current.layout)
            if readable is not None:
                cleared = self._ledger.examples("normal", current.layout)
                crowded = new_crowds(readable, current, self._reference, cleared)
                rows["new_crowds"] = int(np.sum(crowded & ~suspect))
                suspect |= crowded
        return sample[~suspect]

    def _inherited(self, layout: Layout) -> Options:
        """A refit keeps the current model's preset and image shape, unless told otherwise."""
        options, current = self._options, self._current
        if not current or current.layout.width != layout.width:
            return options
        shape = options.shape or current.blueprint.shape
        return replace(options, preset=options.preset or current.blueprint.preset, shape=shape)


def _load_current(store: ModelStore, pointer: Pointer | None) -> tuple[Model | None, Matrix | None]:
    if not pointer:
        return None, None
    try:
        return store.load(pointer.version), store.reference(pointer.version)
    except StoreError as error:
        raise StoreError(f"{error}: go back with `ringfence models rollback`") from None
