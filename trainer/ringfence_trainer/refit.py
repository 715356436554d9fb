"""One run of the trainer: from a source of events to a version in the store."""

import structlog

from ringfence_schemas.sources import EventSource
from ringfence_trainer.fitting import CALIBRATION_SHARE, Options, TooLittleDataError, fit_split
from ringfence_trainer.sampling import take_sample
from ringfence_trainer.window import TopicWindow
from ringfence_worker.store import Store

log = structlog.get_logger()


def refit(source: EventSource, store: Store, options: Options) -> str:
    """Returns the new version, which is now the current one."""
    current = store.load() if store.current() else None
    layout = source.layout(current.layout if current else None)
    if layout is None:
        if isinstance(source, TopicWindow) and source.replays_skipped:
            raise TooLittleDataError("the window holds only replays: pass --include-replayed")
        raise TooLittleDataError(f"{source.name} holds no events to train on")
    sample, census = take_sample(source.batches(layout), layout.width, options.seed)
    log.info("events read", source=source.name, events=census.events, sampled=len(sample))
    held_out, training = sample.split(CALIBRATION_SHARE)
    detector = fit_split(training.features, held_out.features, layout, options)
    if shortfall := detector.calibration.shortfall(options.alert_rate):
        log.warning(shortfall)
    version = store.add(detector, {"source": source.name, "seed": options.seed})
    store.promote(version)
    log.info("model promoted", model=version, store=store.name)
    return version
