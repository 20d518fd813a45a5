"""Filter and relabel domains for their role as source or target under the task's setting."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.tasks.config.settings import OTHERS
from geoshift.tasks.config.task import Direction, Task
from geoshift.tasks.core.arrays import IGNORE, Ints
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.readers.base import Samples
from geoshift.tasks.readers.splits import NO_SPLIT


def assign_domain_roles(
    task: Task, direction: Direction, stores: Mapping[str, DomainStore]
) -> dict[str, DomainStore]:
    """Return the source and target stores of `direction`, with the classes that each may contain.

    In a multi-source or multi-target setting, the key `OTHERS` holds the concatenated domains.
    """
    (source, target), setting, shared_class_count = direction, task.setting_spec, len(task.classes)
    if setting.pooled_side == "sources":
        sources = [
            _filter_source_classes(task, name, stores[name])
            for name in task.domains
            if name != target
        ]
        return {OTHERS: concatenate_stores(sources), target: stores[target]}
    result = {name: stores[name] for name in direction}
    if setting.pooled_side == "targets":
        result[OTHERS] = concatenate_stores(
            [stores[name] for name in task.domains if name != source]
        )
    if setting.has_unknown and not setting.has_outliers:
        result[source] = _filter_classes(result[source], range(shared_class_count))
        is_mixed = result[source].samples.mixed
        if (
            is_mixed is not None
            and task.domains[source].private.keys() & task.domains[target].private
        ):
            result[source] = _filter_samples(
                result[source], ~is_mixed, "no unknown pixel in a patch"
            )
    if setting.has_outliers and not setting.has_unknown:
        result[target] = _filter_classes(result[target], range(shared_class_count))
    if setting.has_unknown:
        result[target] = merge_private_classes(
            result[target], shared_class_count, len(task.scored_classes) - 1
        )
    return result


def count_source_classes(task: Task, direction: Direction) -> int:
    """Return the number of classes that a method trains on, including any outlier classes."""
    return len(
        task.get_domain_classes(task.domains[direction.source])
        if task.setting_spec.has_outliers
        else task.classes
    )


def merge_private_classes(
    store: DomainStore, shared_class_count: int, unknown_label: int
) -> DomainStore:
    """Replace every label from `shared_class_count` upward with `unknown_label`."""
    labels = np.where(
        store.samples.labels < shared_class_count, store.samples.labels, unknown_label
    )
    return replace(
        store,
        key=compute_digest(store.key, unknown_label),
        samples=replace(store.samples, labels=labels),
    )


def _filter_source_classes(task: Task, name: str, store: DomainStore) -> DomainStore:
    class_names = task.domains[name].as_source
    return (
        store
        if class_names is None
        else _filter_classes(store, [IGNORE, *map(task.classes.index, class_names)])
    )


def _filter_classes(store: DomainStore, classes: Sequence[int]) -> DomainStore:
    return _filter_samples(store, np.isin(store.samples.labels, classes), list(classes))


def _filter_samples(
    store: DomainStore, keep_mask: NDArray[np.bool_], filter_key: object
) -> DomainStore:
    """Remove the samples outside `keep_mask` from every split. `filter_key` enters the new key."""
    samples = replace(store.samples, splits=np.where(keep_mask, store.samples.splits, NO_SPLIT))
    return replace(store, key=compute_digest(store.key, filter_key), samples=samples)


def concatenate_stores(stores: Sequence[DomainStore]) -> DomainStore:
    """Return one store over the rows of all `stores`, without copying pixels."""
    sizes = [len(store.samples.labels) for store in stores]
    domains, offsets = np.repeat(np.arange(len(stores)), sizes), np.cumsum([0, *sizes])

    def concatenate_column(name: str) -> NDArray[Any]:
        return np.concatenate([getattr(store.samples, name) for store in stores])

    def read_rows(rows: Ints) -> NDArray[Any]:
        row_domains = domains[rows]
        arrays = [
            stores[index].read(rows[row_domains == index] - offsets[index])
            for index in np.unique(row_domains).tolist()
        ]
        return np.concatenate(arrays)[np.argsort(np.argsort(row_domains, kind="stable"))]

    key = compute_digest([store.key for store in stores])
    groups = concatenate_column("groups") * len(stores) + domains
    samples = Samples(
        key,
        concatenate_column("names"),
        concatenate_column("labels"),
        groups,
        concatenate_column("splits"),
        concatenate_column("notes"),
    )
    scenes = [scene for store in stores for scene in store.scenes]
    labels = [scene_labels for store in stores for scene_labels in store.labels]
    return DomainStore(key, samples, read_rows, scenes, labels, domains)
