"""The user's Lightning callbacks and logger in a sweep."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
from lightning import Callback
from lightning.pytorch.loggers import Logger
from lightning.pytorch.loggers.logger import DummyLogger

from geoshift.benchmark.runtime.code_hash import hash_code
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest

# Each may be a function that takes the name of a run, and returns new objects for it.
Callbacks = Sequence[Callback] | Callable[[str], Sequence[Callback]]
LoggerSource = Logger | Callable[[str], Logger]


@dataclass(frozen=True)
class RunExtensions:
    """The callbacks and the logger of one run. `key` identifies the callbacks in cache keys."""

    callbacks: Sequence[Callback] = ()
    logger: Logger | None = None
    key: str = ""


@dataclass(frozen=True)
class SweepExtensions:
    """The `callbacks` and `logger` arguments of `bench`, and the hash of the callbacks."""

    callbacks: Callbacks = ()
    logger: LoggerSource | None = None
    key: str = ""

    @classmethod
    def from_arguments(cls, callbacks: Any, logger: Any) -> "SweepExtensions":
        if not (logger is None or isinstance(logger, Logger) or callable(logger)):
            raise GeoshiftError(
                f"`logger` must be a Lightning logger or a function, not {logger!r}."
            )
        callbacks = [callbacks] if isinstance(callbacks, Callback) else callbacks or ()
        examples = callbacks("example") if callable(callbacks) else callbacks
        if not (isinstance(examples, Sequence) and all(isinstance(c, Callback) for c in examples)):
            raise GeoshiftError(
                f"`callbacks` must give a list of Lightning callbacks, not {examples!r}."
            )
        if not examples:
            return cls((), logger)
        names = "+".join(type(callback).__name__ for callback in examples)
        return cls(callbacks, logger, f"{names} {_hash_callbacks(examples)[:8]}")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle with cloudpickle, so that a worker process can receive a lambda."""
        return _load_extensions, (cloudpickle.dumps((self.callbacks, self.logger, self.key)),)

    def create_for_run(self, name: str, is_rank_zero: bool = True) -> RunExtensions:
        callbacks = self.callbacks(name) if callable(self.callbacks) else self.callbacks
        if self.logger is None or not is_rank_zero:  # a callback may need a logger on every rank
            return RunExtensions(callbacks, DummyLogger() if self.logger else None, self.key)
        if isinstance(self.logger, Logger):
            return RunExtensions(callbacks, _RunLogger(self.logger, f"{name}/"), self.key)
        return RunExtensions(callbacks, _RunLogger(self.logger(name), ""), self.key)

    def finalize_run(self, extensions: RunExtensions, status: str) -> None:
        """Close the logger of a run, unless other runs share it."""
        if isinstance(extensions.logger, _RunLogger) and not isinstance(self.logger, Logger):
            extensions.logger.logger.finalize(status)

    def finalize_sweep(self) -> None:
        if isinstance(self.logger, Logger):
            self.logger.finalize("success")


def _load_extensions(content: bytes) -> SweepExtensions:
    return SweepExtensions(*cloudpickle.loads(content))


def _hash_callbacks(callbacks: Sequence[Callback]) -> str:
    """Hash the code of the user's callback classes, and the plain attributes of all callbacks."""
    user_classes = [type(c) for c in callbacks if not type(c).__module__.startswith("lightning.")]
    attributes = json.dumps(
        [[type(callback).__qualname__, vars(callback)] for callback in callbacks],
        default=lambda value: type(value).__qualname__,
        skipkeys=True,
    )
    return compute_digest(hash_code(*user_classes), attributes)


class _RunLogger(Logger):
    """Passes the metrics of all stages of a run to `logger`, with `prefix` before their names."""

    def __init__(self, logger: Logger, prefix: str) -> None:
        self.logger, self.prefix = logger, prefix

    @property
    def name(self) -> str | None:
        return self.logger.name

    @property
    def version(self) -> int | str | None:
        return self.logger.version

    @property
    def save_dir(self) -> str | None:
        return self.logger.save_dir

    @property
    def experiment(self) -> Any:
        return self.logger.experiment  # type: ignore[attr-defined]

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        values = {self.prefix + name: value for name, value in metrics.items() if name != "epoch"}
        self.logger.log_metrics(values, step)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """Do nothing, since the run's record has its options."""

    def save(self) -> None:
        self.logger.save()
