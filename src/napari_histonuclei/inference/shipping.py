"""Send a task to a cluster's workers, and each model only once."""

from __future__ import annotations

import io
import pickle
import threading
import warnings
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle

from ..models.stored import StoredModel

#: For each client, the future of every model that it has sent.
_SENT: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def ship(client: Any, task: Any) -> Any:
    """Send a task to the workers, and return its future.

    It is submitted rather than scattered, so that the scheduler can replace a lost worker's copy,
    and wrapped in bytes, so that the scheduler never opens the slide.
    """
    sent, models = _SENT.setdefault(client, {}), {}

    def send_apart(part: Any) -> str | None:
        if not isinstance(part, StoredModel):
            return None
        earlier = sent.get(part.fingerprint)
        if earlier is None or earlier.status in ("cancelled", "error"):  # as after a restart
            sent[part.fingerprint] = client.submit(_Parcel, pickle.dumps(part), {}, pure=False)
        models[part.fingerprint] = sent[part.fingerprint]
        return part.fingerprint

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        persistent_id = staticmethod(send_apart)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        Packer(packed := io.BytesIO()).dump(task)
        return client.submit(_Parcel, packed.getvalue(), models, pure=False)


class _Parcel:
    """A pickled object that is unpacked where it is first used, and then kept."""

    def __init__(self, packed: bytes, models: dict[str, _Parcel]) -> None:
        self._packed, self._models = packed, models
        self._content, self._lock = None, threading.Lock()

    def open(self) -> Any:
        models = self._models

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, fingerprint: str) -> Any:
                return models[fingerprint].open()

        with self._lock:
            if self._content is None:
                self._content = Unpacker(io.BytesIO(self._packed)).load()
        return self._content

    def __call__(self, tile: Any) -> Any:
        return self.open()(tile)

    def __reduce__(self) -> tuple[Any, ...]:
        return (_Parcel, (self._packed, self._models))
