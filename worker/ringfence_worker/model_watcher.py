"""Follows the store's current version, and loads each new one for the worker."""

import threading

import structlog

from ringfence_core.detector.devices import choose_device
from ringfence_core.detector.model import Model
from ringfence_core.settings import Settings
from ringfence_core.store.models import ModelStore
from ringfence_schemas.errors import RingfenceError
from ringfence_worker.monitoring.metrics import Metrics

log = structlog.get_logger()

# A shorter interval notices a new model sooner, but reads the store more often.
POLL_SECONDS = 1


class ModelWatcher:
    """`model` is the last version that loaded without error. It is already warmed up."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        # Fail at once if the GPU is missing. Later it would look like a damaged model.
        choose_device(settings.device)
        self.model: Model | None = None
        self.store = ModelStore(settings.store)
        self._device = settings.device
        self._alert_rate = settings.alert_rate
        self._metrics = metrics
        self._last_failure = ""

    def watch(self, stopping: threading.Event) -> None:
        while not stopping.wait(POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        serving = self.model and self.model.version
        try:
            version = self.store.current()
            if version is None and serving:
                raise RingfenceError(f"{self.store.name} no longer names a current model")
            if version and version != serving:
                self._load(version)
            if refit := self.store.last_refit():
                self._metrics.refit.clear()
                self._metrics.refit.labels(refit.outcome).set(refit.ended.timestamp())
            self._last_failure = ""
        # Whatever is wrong with a new model or its storage, the old one goes on serving.
        except Exception as error:
            if str(error) != self._last_failure:
                unexpected = not isinstance(error, RingfenceError)
                log.error(
                    "model not loaded", cause=str(error), serving=serving, exc_info=unexpected
                )
            self._last_failure = str(error)
        self._metrics.model_failing.set(bool(self._last_failure))

    def _load(self, version: str) -> None:
        created, model = self.store.manifest(version).created, self.store.load(version)
        model.alert_rate = self._alert_rate
        model.to(self._device).warm_up()
        self.model = model
        self._metrics.model.info({"version": version})
        self._metrics.model_created.set(created.timestamp())
        log.info("model loaded", model=version, device=model.device.type)
        if warning := model.calibration.size_warning(self._alert_rate):
            log.warning(warning, model=version)
