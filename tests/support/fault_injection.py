"""Methods that inject faults or log their steps, in a module that worker processes can import."""

import multiprocessing
import os
import signal
import time
from pathlib import Path

import torch

from geoshift.methods import Card, Family, Method, Stage
from geoshift.methods.adversarial.dann import DANN
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.tasks import ranks

EVENT_LOG_VARIABLE = "GEOSHIFT_TEST_EVENT_LOG"  # set by the `event_log` fixture


def log_event(event):
    """Append `event` to the event log, and return how often it was logged before."""
    file = Path(os.environ[EVENT_LOG_VARIABLE])
    previous_count = file.read_text().splitlines().count(event)
    with file.open("a") as stream:
        stream.write(f"{event}\n")
    return previous_count


class FaultInjectingDANN(DANN):
    """Logs each step, and injects `fault` at iteration 3 of the first `fault_count` attempts.

    `fault` is "memory", "nan", "bug", "pause", the name of a signal to send to this process, or
    "sweep" and the name of a signal to send to the parent process. Only `rank` logs and faults.
    """

    card = Card(name="fault-injecting", paper="none", family=Family.BASELINE)

    class Options(DANN.Options):
        fault: str = ""
        fault_count: int = 1
        rank: int = 0

    def losses(self, batch):
        losses, options = super().losses(batch), self.options
        if options.fault == "nan":  # all ranks need the term, although only one makes it NaN
            losses["injected"] = 0 * losses["task"]
        if ranks.process_group.rank != options.rank:
            return losses
        previous_count = log_event(f"step {self.iteration}")
        if self.iteration != 3 or previous_count >= options.fault_count:
            return losses
        recipient, _, fault = options.fault.rpartition(" ")
        if fault == "memory":
            torch.empty(2**50, dtype=torch.uint8, device=self.device)
        elif fault == "nan":
            losses["injected"] = losses["task"] * torch.nan
        elif fault == "bug":
            raise ValueError("a bug")
        elif fault == "pause":  # until the test has sent its signal
            while "resume" not in Path(os.environ[EVENT_LOG_VARIABLE]).read_text().split():
                time.sleep(0.1)
        elif fault:
            os.kill(
                multiprocessing.parent_process().pid if recipient else os.getpid(),
                getattr(signal, fault),
            )
            time.sleep(3 if recipient else 0)  # for the sweep to forward the signal
        return losses


class LoggingSourceOnly(SourceOnly):
    """Logs the id of the process each time that it is trained."""

    card = Card(name="logging-source-only", paper="none", family=Family.BASELINE)

    def on_train_start(self):
        super().on_train_start()
        log_event(f"training in {os.getpid()}")
        time.sleep(0.5)


class StageReusingMethod(Method):
    """Reuses the trained stage of `LoggingSourceOnly`, and trains nothing itself."""

    card = Card(name="stage-reusing", paper="none", family=Family.BASELINE)

    @classmethod
    def stages(cls, options):
        return [Stage(LoggingSourceOnly), Stage(cls, share=0)]
