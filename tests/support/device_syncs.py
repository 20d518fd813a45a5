"""Detection of the operations in a training step that synchronize the host with a GPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from geoshift.methods import Method


class SyncRecorder(TorchDispatchMode):
    """Records in `operations` the operators that would synchronize on a GPU. It works on a CPU."""

    SYNC_OPERATORS = (
        "_local_scalar_dense",
        "nonzero",
        "masked_select",
        "unique",
        "bincount",
        "equal",
        "svd",
    )

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        is_boolean_index = name.startswith("index.") and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        if is_boolean_index or any(operator in name for operator in self.SYNC_OPERATORS):
            self.operations.append(name)
        return function(*args, **(kwargs or {}))


def track_syncing_methods(monkeypatch):
    """Return a set that collects the names of the methods whose training steps synchronize."""
    recorder, original_step, method_names = SyncRecorder(), Method.optimizer_step, set()

    def record_step(self, *arguments):
        with recorder:
            original_step(self, *arguments)
        if recorder.operations:
            method_names.add(self.card.name)
            recorder.operations.clear()

    monkeypatch.setattr(Method, "optimizer_step", record_step)
    return method_names
