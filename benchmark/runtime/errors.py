"""Classify errors as transient, fatal to the sweep, or caused by the method."""

import errno
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning

from geoshift.benchmark.runtime.atomic_io import TRANSIENT_ERRNOS
from geoshift.tasks.core.errors import GeoshiftError

MAX_ATTEMPTS = 3  # per run and sweep, when transient errors occur


class DivergedError(Exception):
    """A loss or a prediction is not finite. This is a final result, so the run is not retried."""


def describe_transient_error(error: BaseException) -> str | None:
    """Return the cause of `error` if a retry may succeed, and None otherwise."""
    is_out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
    if is_out_of_memory or "can't allocate memory" in str(error):  # torch's message on a CPU
        return "out of memory"
    is_device_error = isinstance(error, torch.AcceleratorError | torch.distributed.DistError)
    is_transient_os_error = isinstance(error, OSError) and error.errno in TRANSIENT_ERRNOS
    return sanitize_error(error) if is_device_error or is_transient_os_error else None


def get_fatal_error(error: BaseException) -> GeoshiftError | None:
    """Return the error to stop the sweep with if `error` would affect every run, or else None."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return GeoshiftError(
            f"The disk is full ({error}). Finished runs are intact. Free some space, for example "
            "with `geoshift cache prune`, and repeat the command to resume."
        )
    return error if isinstance(error, GeoshiftError) else None


@contextmanager
def capture_convergence_warnings() -> Iterator[list[str]]:
    """Yield a list that collects the message of each `ConvergenceWarning`, for a run's record."""
    messages: list[str] = []
    with warnings.catch_warnings():
        show_warning = warnings.showwarning

        def collect_warning(message: Any, category: type[Warning], *args: Any) -> None:
            if issubclass(category, ConvergenceWarning):
                messages.append(sanitize_error(message).partition(": ")[2])
            else:
                show_warning(message, category, *args)

        warnings.simplefilter("always", ConvergenceWarning)
        warnings.showwarning = collect_warning  # type: ignore[assignment]
        yield messages


def sanitize_error(error: BaseException) -> str:
    """Return the first line of `error`, truncated at the first token that may be a local path."""
    line = f"{type(error).__name__}: {error}".splitlines()[0]
    return re.sub(r"\S*[/\\]\S.*", "<path>", line)[:300]
