import json
import pickle
from hashlib import sha256
from pathlib import Path

import pytest
from safetensors import SafetensorError

from ringfence_core.store.files import StoreError
from ringfence_core.store.models import ModelStore


class TouchesWhenUnpickled:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_weights_that_are_a_pickle_never_run_even_with_matching_checksums(detector):
    folder = Path("models", "versions", detector.save("models"))
    weights = pickle.dumps(TouchesWhenUnpickled())
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["checksums"]["weights.safetensors"] = sha256(weights).hexdigest()
    text = json.dumps(manifest).encode()
    (folder / "weights.safetensors").write_bytes(weights)
    (folder / "manifest.json").write_bytes(text)
    version = folder.name[:-8] + sha256(text).hexdigest()[:8]
    folder.rename(folder.with_name(version))
    with pytest.raises((SafetensorError, StoreError), match="header"):
        ModelStore("models").load(version)
    assert not Path("ran").exists()
