"""One run of the trainer: window -> clean -> fit -> calibrate -> gate -> publish."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import structlog

from ringfence_core.clock import now_ms
from ringfence_core.detector.model import Model
from ringfence_core.detector.segments import MIN_ENTITIES
from ringfence_core.sample import Integers, Sample, entity_hashes, segment_hashes
from ringfence_core.sources import EventSource
from ringfence_core.store.documents import Outcome, Pointer, Refit, Training
from ringfence_core.store.files import StoreError
from ringfence_core.store.models import ModelStore
from ringfence_core.store.seen import Seen
from ringfence_core.verdicts.feedback import Feedback
from ringfence_core.verdicts.ledger import VerdictLedger
from ringfence_core.verdicts.store import VerdictStore
from ringfence_schemas.errors import RingfenceError
from ringfence_schemas.layout import Layout
from ringfence_trainer.fitting import Options, TooLittleDataError
from ringfence_trainer.gate import GateInputs, run_checks
from ringfence_trainer.pipeline import Predecessor, train
from ringfence_trainer.reading import read_window
from ringfence_trainer.verdicts import Verdicts

log = structlog.get_logger()


class NotPromotedError(RingfenceError):
    """The run ended without a fault, but the current model stays."""

    exit_code = 3


def refit(
    source: EventSource, location: str, options: Options, feedback: Feedback | None = None
) -> str:
    """Train and promote a new version, and return it. The outcome is recorded in the store."""
    store = ModelStore(location)
    try:
        history, pointer = store.history(), store.pointer()
        version = _publish(
            store, *_train(source, location, pointer, options, feedback), pointer, history
        )
    except (NotPromotedError, TooLittleDataError) as error:
        _record(store, "refused", error)
        raise NotPromotedError(str(error)) from None
    except Exception as error:
        _record(store, "failed", error)
        raise
    _record(store, "promoted")
    return version


def train_candidate(
    source: EventSource, location: str, options: Options, feedback: Feedback | None = None
) -> str:
    """Like `refit`, but the current model stays, and so does the record of the last refit."""
    store = ModelStore(location)
    model, training = _train(source, location, store.pointer(), options, feedback)
    version = store.add(model, training)
    failures = {check.name: check.finding for check in training.failures}
    log.info("model stored, and not promoted", model=version, failed_checks=failures)
    return version


def _record(store: ModelStore, outcome: Outcome, cause: object = "") -> None:
    try:
        store.record_refit(Refit(datetime.now(UTC), outcome, str(cause)))
    except StoreError as error:
        # Raising this would hide the error that ended the run.
        log.error("the refit's outcome was not recorded", cause=str(error))


def _train(
    source: EventSource,
    location: str,
    pointer: Pointer | None,
    options: Options,
    feedback: Feedback | None,
) -> tuple[Model, Training]:
    store, verdicts = ModelStore(location), VerdictStore(location)
    current = _load(store, pointer) if pointer else None
    ledger = VerdictLedger(verdicts.one_by_one())
    if feedback:
        feedback.collect(ledger)
    ledger.drop(verdicts.erased())

    # If no record can be read, any layout will do for counting why they were rejected.
    layout = source.training_layout(current.layout if current else None) or Layout(1)
    rounds = (ledger.attach_examples_from_events(each, layout) for each in source.rounds(layout))
    exclusions = ledger.exclusions(verdicts.erasures())
    window = read_window(rounds, layout, options.seed, exclusions)
    verdicts.add(ledger.changes())
    labelled = list(source.anomalies(layout))
    examples = (Sample.of_rows(b.features, segments=segment_hashes(b.segments)) for b in labelled)
    anomalous = Sample.join([ledger.sample("anomalous", layout), *examples])
    known, normal = anomalous.features, ledger.sample("normal", layout)
    stats = window.stats
    counts = {"read": stats.events, "refused": stats.rejected.total(), "excluded": stats.excluded}
    counts |= {"sampled": len(window.sample), "known_anomalies": len(known)}
    log.info("window read", source=source.name, **counts, features=layout.fields or layout.width)

    muted = _muted(ledger, options.cleared_for)
    judged = Verdicts(known, normal.features, muted, (anomalous.segments, normal.segments))
    predecessor = None
    if current:
        # A verdict also applies to the earlier days that the model remembers.
        current.reference = current.reference and exclusions.filter(current.reference)
        predecessor = Predecessor(current, ledger.examples("normal", current.layout))
    try:
        options = _inherit(options, layout, current)
        trained = train(window.sample, layout, options, judged, predecessor)
    except TooLittleDataError as error:
        raise TooLittleDataError(f"{error}{stats.causes}{source.error_hint}") from None
    senders = [entity for batch in labelled for entity in batch.entities]
    trained.model.seen = Seen.of(known, senders, ledger.on_entities())
    log.info("model trained", **trained.counts)
    if layout.roles.segment_by and not trained.model.segments:
        log.warning(f"no segment has {MIN_ENTITIES} entities, so all events are judged together")
    if warning := trained.model.calibration.size_warning(options.alert_rate):
        log.warning(warning)

    cleaned = replace(window, sample=trained.window)
    checks = run_checks(GateInputs(trained.model, current, cleaned, trained.unseen, known))
    period = int(cleaned.sample.ts.min()), int(cleaned.sample.ts.max())
    training = Training(
        source.name, options.seed, options.device.type, period, counts | trained.counts, checks
    )
    return trained.model, training


def _muted(ledger: VerdictLedger, cleared_for: timedelta) -> Integers:
    since = now_ms() - int(1000 * cleared_for.total_seconds())
    verdicts = ledger.on_entities().items()
    return entity_hashes(
        [e for e, v in verdicts if v.label == "normal" and not v.has_expired(since)]
    )


def _publish(
    store: ModelStore,
    model: Model,
    training: Training,
    pointer: Pointer | None,
    history: list[Pointer],
) -> str:
    """Store the model, and promote it if it may replace the one that `pointer` names."""
    version = store.add(model, training)
    causes = [f"{check.name}: {check.finding}" for check in training.failures]
    if pointer and pointer.by == "rollback":
        causes.append(f"the store is held at {pointer.version} by a rollback")
    if not causes and (store.pointer() != pointer or not store.promote_refit(version, history)):
        causes.append("another version was promoted while this one was trained")
    if causes:
        raise NotPromotedError(
            f"{version} is kept but not promoted. {'; '.join(causes)}."
            f" To serve it anyway: ringfence models promote {version}"
        )
    log.info("model promoted", model=version, store=store.name)
    return version


def _inherit(options: Options, layout: Layout, current: Model | None) -> Options:
    """A refit keeps the current model's preset and image shape, unless told otherwise."""
    if not current or len(current.layout.field_columns) != len(layout.field_columns):
        return options
    shape = options.shape or current.blueprint.shape
    return replace(options, preset=options.preset or current.blueprint.preset, shape=shape)


def _load(store: ModelStore, pointer: Pointer) -> Model:
    try:
        model = store.load(pointer.version)
        model.reference = store.reference(pointer.version)
    except StoreError as error:
        raise StoreError(f"{error}: go back with `ringfence models rollback`") from None
    return model
