"""The public functions that create and load methods as torch modules. They import torch lazily."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geoshift.tasks.core.errors import GeoshiftError

if TYPE_CHECKING:
    from geoshift.benchmark.evaluation.saved_weights import RunModel
    from geoshift.methods import Method


def create_method(
    method: "str | Path | type[Method]", options: Mapping[str, Any] | None = None, **arguments: Any
) -> "Method":
    """Return a method as a LightningModule, for any Trainer and a `DomainDataModule`.

    Args:
        method: Its name, its class or the path of a chain file.
        options: Values of the method's options.
        **arguments: `kind`, `num_classes`, `bands`, `normalization`, `seed`, and keys of a track,
            such as `backbone`, `decoder`, `optimizer` and `lora`.
    """
    from geoshift.methods.registry import select_methods

    [method_class, *others] = select_methods([str(method) if isinstance(method, Path) else method])
    if others:
        raise GeoshiftError(f"`method` must name one method, but '{method}' matches several.")
    return method_class(dict(options or {}), **arguments)


def load_model(run_directory: str | Path, trust_code: bool = False) -> "RunModel":
    """Return the model of a run that `bench(save_weights=True)` wrote, ready to predict.

    Args:
        trust_code: Allow a model whose loading runs code: an import path, or a pickle.
    """
    from geoshift.benchmark.evaluation.saved_weights import load_run_model

    return load_run_model(Path(run_directory), trust_code)
