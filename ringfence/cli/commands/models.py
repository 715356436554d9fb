import msgspec

from ringfence.display import print_table
from ringfence_core.settings import Settings
from ringfence_core.store.files import StoreError
from ringfence_core.store.lifecycle import prunable, roll_back, version_states
from ringfence_core.store.models import ModelStore
from ringfence_schemas.text import printable


def run(settings: Settings, action: str, version: str | None, dry_run: bool) -> None:
    store = ModelStore(settings.store)
    if not store.versions():
        raise StoreError(f"{store.name} holds no model yet: run `ringfence train [--from FILE]`")
    if (dry_run and action != "prune") or (version and action in ("list", "prune")):
        raise StoreError("only prune takes --dry-run, and list and prune take no version")
    match action:
        case "list":
            _list(store)
        case "show":
            _show(store, version or store.current() or store.versions()[-1])
        case "promote":
            if not version:
                raise StoreError("name the version to promote: `ringfence models` lists them")
            store.promote(version)
            print(f"{version} is current. Refits that pass the gate will replace it.")
        case "rollback":
            print(f"{roll_back(store, version)} is current.")
            print("No refit replaces it until you run `ringfence models promote VERSION`.")
        case "prune":
            versions = prunable(store, settings.appeal_period)
            for each in versions:
                if not dry_run:
                    store.remove(each)
                print(f"{'Would delete' if dry_run else 'Deleted'} {each}")
            print(f"Versions that served in the last {settings.appeal_period.days} days are kept.")


def _list(store: ModelStore) -> None:
    rows = []
    for version, state in version_states(store).items():
        try:
            manifest = store.manifest(version)
        except StoreError:
            rows.append([version, "damaged", "", "", ""])
            continue
        failures = ", ".join(check.name for check in manifest.training.failures)
        gate = f"failed: {failures}" if failures else "passed" if manifest.training.gate else ""
        rows.append([version, state, manifest.blueprint.preset, manifest.training.source, gate])
    print_table(["VERSION", "STATE", "PRESET", "SOURCE", "GATE"], rows)


def _show(store: ModelStore, version: str) -> None:
    manifest = store.manifest(version)
    blueprint = manifest.blueprint
    facts = {
        "version": version,
        "created": manifest.created,
        "preset": blueprint.preset,
        "features": blueprint.layout.fields or blueprint.layout.width,
        "categories": {each.name: each.values for each in blueprint.layout.categories},
        "roles": blueprint.layout.roles,
        "shape": blueprint.shape,
        "alert_rate": manifest.alert_rate,
        "training": manifest.training,
        "promotions": [
            {"at": e.since, "by": e.by} for e in store.history() if e.version == version
        ],
    }
    for line in msgspec.json.format(msgspec.json.encode(facts)).decode().split("\n"):
        print(printable(line))
