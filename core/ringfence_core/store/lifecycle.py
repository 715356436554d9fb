"""Rolls back to an earlier version, and finds the versions that no appeal can need."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from ringfence_core.store.files import StoreError
from ringfence_core.store.models import ModelStore

# A version that never served stays this long, to be looked at or promoted by hand.
CANDIDATE_LIFE = timedelta(days=7)


def roll_back(store: ModelStore, version: str | None = None) -> str:
    """Serve `version`, or the previous one. Refits are not promoted until a person promotes one."""
    version = version or _previous(store)
    if version is None:
        raise StoreError(f"no earlier version that has served is left in {store.name}")
    store.promote(version, by="rollback")
    return version


def version_states(store: ModelStore) -> dict[str, str]:
    """Whether each version is current, has served, or was not promoted. The oldest is first."""
    served = {entry.version for entry in store.history()}
    states = {each: "served" if each in served else "not promoted" for each in store.versions()}
    if (trial := store.trial()) and trial.version in states:
        states[trial.version] = "shadow"
    if (pointer := store.pointer()) and pointer.version in states:
        states[pointer.version] = "current, held" if pointer.by == "rollback" else "current"
    return states


def prunable(store: ModelStore, appeal_period: timedelta) -> list[str]:
    """The versions that have not served within the period, other than the one to roll back to."""
    now = datetime.now(UTC)
    history = store.history()
    kept = {store.current(), _previous(store), *(entry.version for entry in history[-1:])}
    kept |= {old.version for old, new in pairwise(history) if new.since > now - appeal_period}
    kept |= {trial.version} if (trial := store.trial()) else set()
    served = {entry.version for entry in history}
    recent = f"{now - CANDIDATE_LIFE:%Y%m%d-%H%M%S}"
    return [v for v in store.versions() if v not in kept and (v in served or v < recent)]


def _previous(store: ModelStore) -> str | None:
    """The version to roll back to. A second rollback goes further back, and never forward."""
    lineage: list[str] = []
    for entry in store.history():
        if entry.by == "rollback" and entry.version in lineage:
            del lineage[lineage.index(entry.version) :]
        lineage = [*(version for version in lineage if version != entry.version), entry.version]
    left = set(store.versions()) - {store.current()}
    return next((version for version in reversed(lineage) if version in left), None)
