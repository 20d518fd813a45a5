"""Configure a hyperparameter search, and sample the options of its trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from geoshift.methods.training.seeding import create_rng
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error, validate_model
from geoshift.tasks.core.schema import Schema

SEARCH_KEYS = "search", "validator"  # set and recorded in the same way as method options
MAX_TRIALS = 200
# The first applicable validator is the default. Their regrets are too close for a strict ranking.
VALIDATORS = "bnm", "circular", "infomax", "entropy", "ensv", "importance", "source"


class SearchConfig(Schema):
    """A random search over the options of a method.

    Attributes:
        search: The number of trials.
        validator: One of `VALIDATORS`, which selects the best trial.
        pinned: The options that were set explicitly, and so are not searched.
    """

    search: int = Field(ge=2, le=MAX_TRIALS)
    validator: str
    pinned: list[str] = Field(default=[])


def list_validators(task: Task) -> list[str]:
    """Return the names of the validators that apply to `task`, the default first."""
    is_closed_set = task.label_type == "class" and task.setting == "closed" and not task.own_bands
    has_target_probabilities = bool(task.classes) and task.setting_spec.has_target_pool
    is_applicable = {
        "source": task.setting_spec.keeps_source,
        "importance": is_closed_set,
        "circular": is_closed_set,
        # Each detector has different proposals, so their predictions cannot be averaged.
        "ensv": has_target_probabilities and task.label_type != "boxes",
    }
    return [name for name in VALIDATORS if is_applicable.get(name, has_target_probabilities)]


def build_search_config(task: Task, overrides: Mapping[str, Any]) -> SearchConfig | None:
    """Validate the `search` and `validator` overrides. Return None if no search is requested."""
    if overrides.get("search") is None:
        if overrides.get("validator") is not None:
            raise GeoshiftError("--validator needs --search, with the number of trials.")
        return None
    if task.queries:
        raise GeoshiftError(f"{task.name} is active, so a search would spend the oracle's budget.")
    if not (applicable := list_validators(task)):
        raise GeoshiftError(f"{task.name} is {task.setting}, which leaves no data to validate on.")
    name = overrides.get("validator") or applicable[0]
    if name not in VALIDATORS:
        raise make_unknown_name_error("validator", name, VALIDATORS)
    if name not in applicable:
        raise GeoshiftError(
            f"'{name}' cannot validate on {task.name}. Use {' or '.join(applicable)}."
        )
    return validate_model(
        SearchConfig, {"search": overrides["search"], "validator": name}, "--search"
    )


def sample_trial_options(method_name: str, options: Schema, search: SearchConfig) -> list[Schema]:
    """Return the options of each trial: first `options`, then samples from the search ranges.

    The samples do not depend on a run's seed, so all runs of a method try the same options.
    """
    field_schemas, trials = type(options).model_json_schema()["properties"], [options]
    for trial_index in range(1, search.search):
        sampled_values = {
            key: _sample_value(field_schema, create_rng(trial_index, "search", method_name, key))
            for key, field_schema in field_schemas.items()
            if "search" in field_schema and key not in search.pinned
        }
        values = options.model_dump() | sampled_values
        trials.append(validate_model(type(options), values, f"A range of {method_name}"))
    return trials


def _sample_value(field_schema: dict[str, Any], rng: np.random.Generator) -> Any:
    """Sample one option. A range that spans a factor of ten or more is sampled log-uniformly."""
    if field_schema.get("type") not in ("number", "integer"):
        return field_schema["search"][rng.integers(len(field_schema["search"]))]
    low, high = field_schema["search"]
    if 0 < 10 * low <= high:
        value = np.exp(rng.uniform(np.log(low), np.log(high)))
    else:
        value = rng.uniform(low, high)
    return round(value) if field_schema["type"] == "integer" else float(f"{value:.3g}")
