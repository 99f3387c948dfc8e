"""Download a file from the Hugging Face hub, telling it no more than which file."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors
from tqdm import tqdm

from ...core.errors import HistonucleiError, explain

_DOWNLOADING = threading.Lock()
#: Xet is a second client with its own telemetry and logs. Plain HTTPS serves the same files.
_OPT_OUTS = ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET")
_REFUSALS = (errors.RepositoryNotFoundError, errors.HFValidationError)


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """The client has no such option for one call, so its settings change for our download only."""
    with _DOWNLOADING:
        earlier = {name: getattr(constants, name) for name in _OPT_OUTS}
        vars(constants).update(dict.fromkeys(_OPT_OUTS, True))
        try:
            yield
        finally:
            vars(constants).update(earlier)


def _download(repository: str, file: str, revision: str | None, reporter: type) -> str:
    """A stored token names its user, so it is sent only to a repository that demands one."""
    download = partial(
        huggingface_hub.hf_hub_download, repository, file, revision=revision, tqdm_class=reporter
    )
    with _without_telemetry():
        try:
            return download(token=False)
        except errors.RepositoryNotFoundError:  # private or gated ones too
            return download()


def _cause(error: BaseException) -> str:
    """Say why a download failed, and what to do about it."""
    if isinstance(error, errors.LocalEntryNotFoundError):  # the client's wrapper for any failure
        error = error.__cause__ or error
    copying = "or copy the Hugging Face cache from a computer that has it."
    if isinstance(error, errors.OfflineModeIsEnabled):
        return f"HF_HUB_OFFLINE forbids it. Unset that, {copying}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"the hub no longer has the version that is needed. Train again, {copying}"
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status in (HTTPStatus.FORBIDDEN, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED):
            return f"the hub or a firewall refused it (HTTP {status}). Ask for access, {copying}"
        return f"the hub answered with an error (HTTP {status}). Try again later, {copying}"
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return f"it could not be saved in {constants.HF_HUB_CACHE} ({explain(error)})."
    detail = str(error).partition("\n")[0] or type(error).__name__
    if "CERTIFICATE" in detail.upper():
        return (
            "the connection's certificate is not trusted, as behind some hospitals' proxies. "
            f"Set SSL_CERT_FILE to the proxy's certificate, {copying}"
        )
    return (
        f"the connection failed ({detail}). It is needed only once: connect to the internet, "
        f"{copying}"
    )


def fetch(
    repository: str,
    choices: Sequence[str],
    revision: str | None,
    progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Get the first of ``choices`` that a repository has. Once it is here, the hub is not asked."""
    interruption: list[Exception] = []

    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, *_: Any, total: int = 0, initial: int = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += int(n or 0)
            if progress:
                try:
                    progress(int(self.n), int(self.total or 0))
                except Exception as error:
                    interruption.append(error)
                    raise

    try:
        for file in choices:
            held = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
            if isinstance(held, str):
                return Path(held)
        for file in choices:
            with suppress(errors.RemoteEntryNotFoundError):
                return Path(_download(repository, file, revision, Reporter))
    except _REFUSALS as error:
        raise HistonucleiError(
            f"The hub will not give out '{repository}'. Check the name. If its makers ask you to "
            "accept their terms, do so on huggingface.co and then run: hf auth login"
        ) from error
    except Exception as error:  # the hub's client lets many kinds of failure through
        if interruption:
            raise interruption[0] from None
        raise HistonucleiError(
            f"The backbone '{repository}' could not be downloaded: {_cause(error)}"
        ) from error
    raise HistonucleiError(f"'{repository}' is not a timm model: it has no {choices[0]}.")
