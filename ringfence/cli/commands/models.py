import msgspec

from ringfence.display import print_table
from ringfence_core.settings import Settings
from ringfence_core.shadow import compare_shadow
from ringfence_core.store.files import StoreError
from ringfence_core.store.lifecycle import prunable, roll_back, version_states
from ringfence_core.store.models import ModelStore
from ringfence_schemas.text import format_time, printable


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
        case "shadow" if version == "off":
            store.end_trial()
            print("No version is in the shadow.")
        case "shadow" if version:
            store.start_trial(version)
            print(f"Workers now score with {version} too, and publish none of its results.")
            print("`ringfence models shadow` compares it with the live model.")
        case "shadow":
            _compare(settings)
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


def _compare(settings: Settings) -> None:
    if not (found := compare_shadow(settings)):
        raise StoreError(
            "no version is in the shadow: start with `ringfence models shadow VERSION`"
        )
    sides = found.live, found.shadow
    print(f"{found.shadow.versions[0]} has been in the shadow since {format_time(found.since)}.\n")
    if not found.live.events:
        print(*found.caveats)
        return
    print_table(
        ["", "LIVE", "SHADOW"],
        [
            ["Events scored", *(f"{side.events:,}" for side in sides)],
            ["Alert rate", *(f"{side.alert_rate or 0:.3%}" for side in sides)],
            ["Entities flagged", *(f"{side.entities:,}" for side in sides)],
            ["Flagged by it alone", *(f"{side.only_here:,}" for side in sides)],
            [f"Flagged, of {found.banned:,} banned since", *(f"{s.banned:,}" for s in sides)],
            [f"Flagged, of {found.cleared:,} cleared since", *(f"{s.cleared:,}" for s in sides)],
        ],
    )
    for name, side in zip(("live", "shadow"), sides, strict=True):
        if side.examples:
            print(f"\nOnly the {name} model flags: {printable(', '.join(side.examples))}")
    for caveat in found.caveats:
        print(f"\n{caveat}")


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
