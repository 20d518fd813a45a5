"""A two-way benchmark and leaderboard for domain adaptation in remote sensing."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

# A wheel nests the four top-level packages in this one. In a checkout they are siblings of `src`.
if not Path(__file__).with_name("tasks").exists():
    __path__.append(str(Path(__file__).resolve().parents[2]))

import geoshift.benchmark.runtime.import_times  # noqa: F401  (before the modules that it observes)
from geoshift.api.leaderboard import (
    build_site,
    check_results,
    findings,
    load_tables,
    new_method,
    release,
    retract,
    submit,
    to_frame,
    verify,
)
from geoshift.api.mapping import adapt, diagnose, predict
from geoshift.api.models import create_method, load_model
from geoshift.api.reports import analyze, study
from geoshift.api.sweeps import (
    bench,
    cache_usage,
    check_data,
    estimate,
    fetch_data,
    list_methods,
    list_tasks,
    missing_data,
    new_task,
    plan,
    prune_cache,
)
from geoshift.leaderboard.export.formats import render
from geoshift.leaderboard.ranking.table import tabulate
from geoshift.tasks.core.errors import GeoshiftError

if TYPE_CHECKING:
    from geoshift.methods.training.datamodule import DomainDataModule

__all__ = [
    "DomainDataModule",
    "GeoshiftError",
    "adapt",
    "analyze",
    "bench",
    "build_site",
    "cache_usage",
    "check_data",
    "check_results",
    "create_method",
    "diagnose",
    "estimate",
    "fetch_data",
    "findings",
    "list_methods",
    "list_tasks",
    "load_model",
    "load_tables",
    "missing_data",
    "new_method",
    "new_task",
    "plan",
    "predict",
    "prune_cache",
    "release",
    "render",
    "retract",
    "study",
    "submit",
    "tabulate",
    "to_frame",
    "verify",
]


def __getattr__(name: str) -> Any:
    """Import `DomainDataModule` on first use, since it needs torch."""
    if name == "DomainDataModule":
        from geoshift.methods.training.datamodule import DomainDataModule

        return DomainDataModule
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
