"""The store's current model, loaded again whenever another version is promoted."""

import time

import structlog

from ringfence_core.detector.model import Model
from ringfence_core.settings import Settings
from ringfence_core.store.files import StoreError
from ringfence_core.store.models import ModelStore

log = structlog.get_logger()

# A shorter interval notices a new model sooner, but reads the store more often.
POLL_SECONDS = 5


class CurrentModel:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, ModelStore(settings.store)
        self._model: Model | None = None
        self._next_look = 0.0

    def get(self) -> Model:
        """While the store fails, the model that was last loaded goes on serving."""
        if not self._model or time.monotonic() > self._next_look:
            try:
                if not self._model or self._store.current() != self._model.version:
                    model = self._store.load().to(self._settings.device)
                    model.alert_rate = self._settings.alert_rate
                    self._model = model
            except StoreError as error:
                if not self._model:
                    raise
                log.warning("model not loaded", cause=str(error), serving=self._model.version)
            self._next_look = time.monotonic() + POLL_SECONDS
        return self._model
