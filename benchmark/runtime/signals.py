"""Convert Ctrl-C and SIGTERM to one exception, which can be deferred until state is saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class SignalInterrupt(KeyboardInterrupt):
    """A signal interrupted the process.

    Attributes:
        signals: The signal that caused the interrupt, then any that arrived during the cleanup.
    """

    def __init__(self, signals: list[signal.Signals]) -> None:
        super().__init__(signals)
        self.signals = signals


_received_signals: list[signal.Signals] = []
_is_deferred = False


@contextmanager
def use_signal_handler(handler: Any, *signals: signal.Signals) -> Iterator[None]:
    """Install `handler` for `signals` within the block.

    Only the main thread can install handlers, so on another thread this has no effect.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, handler) for number in signals if is_main_thread
    }
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)


@contextmanager
def interrupt_on_signals(*signals: signal.Signals) -> Iterator[None]:
    """Raise `SignalInterrupt` when one of `signals` arrives within the block."""
    global _received_signals
    try:
        with use_signal_handler(_handle_signal, *signals):
            yield
    finally:
        _received_signals = []


@contextmanager
def defer_interrupts() -> Iterator[Callable[[], bool]]:
    """Delay `SignalInterrupt` until the block ends. A second Ctrl-C is not delayed.

    Yields:
        A function that returns whether a signal has arrived, so that the block can stop early.
    """
    global _is_deferred
    _is_deferred = True
    try:
        yield lambda: bool(_received_signals)
    finally:
        _is_deferred = False
        if _received_signals:
            raise SignalInterrupt(_received_signals)


def _handle_signal(number: int, _: object) -> None:
    is_first = not _received_signals
    is_repeated_sigint = number == signal.SIGINT and signal.SIGINT in _received_signals
    _received_signals.append(signal.Signals(number))
    if is_repeated_sigint or (is_first and not _is_deferred):
        raise SignalInterrupt(_received_signals)
