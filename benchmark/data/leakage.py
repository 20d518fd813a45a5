"""Find samples that are in more than one split of a task, in one domain or across domains."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.runtime import cache
from geoshift.benchmark.runtime.atomic_io import write_text_atomic
from geoshift.benchmark.runtime.code_hash import hash_code
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.readers.items import PixelHasher
from geoshift.tasks.readers.layers import iterate_strips
from geoshift.tasks.readers.splits import SPLITS

MIN_PATCH_VALUES = 100  # smaller patches and spectra can be equal by chance


def check_no_leakage(task: Task, stores: Mapping[str, DomainStore]) -> None:
    """Raise if a sample is in two splits. The result is cached under the keys of `stores`."""

    def write_duplicates(file: Path) -> None:
        duplicates = find_duplicates(task, stores)
        write_text_atomic(file, json.dumps([len(duplicates), duplicates[:1]]))

    key = compute_digest(
        {name: store.key for name, store in stores.items()}, hash_code(find_duplicates)
    )
    file = cache.get_cache_directory("stores") / f"{key}.json"
    count, examples = cache.get_or_create(
        file, lambda file: json.loads(file.read_bytes()), write_duplicates
    )
    if count:
        raise GeoshiftError(
            f"{task.name}: {count:,} samples are in two splits, so a method would be scored on "
            f"what it has trained on. One is {examples[0]}. Remove the copies, or put them in one "
            "split with `splits`. `geoshift data check` lists more."
        )


def find_duplicates(task: Task, stores: Mapping[str, DomainStore]) -> list[str]:
    """Describe each sample that is in two splits. Constant images do not count."""
    locations: dict[str, dict[int, tuple[str, int]]] = {}
    for domain, store in stores.items():
        for row, content_hash in _hash_patches(store) if task.patch else _hash_images(task, store):
            split = int(store.samples.splits[row])
            locations.setdefault(content_hash, {}).setdefault(split, (domain, row))
    return [
        " = ".join(
            f"{stores[domain].samples.names[row]} ({domain}, {SPLITS[split]})"
            for split, (domain, row) in by_split.items()
        )
        for by_split in locations.values()
        if len(by_split) > 1
    ]


def _hash_images(task: Task, store: DomainStore) -> Iterator[tuple[int, str]]:
    for row in range(len(store.samples.names)):
        image = store.scenes[row] if task.dense else store.read(np.array([row]))[0]
        hasher = PixelHasher()
        for rows in iterate_strips((len(image), image.shape[1])):
            hasher.update(image[rows])
        if hasher.duplicate_key:
            yield row, hasher.duplicate_key


def _hash_patches(store: DomainStore) -> Iterator[tuple[int, str]]:
    """Hash the patches of labeled pixels. No others are trained on as a source, or scored."""
    for row in np.flatnonzero(store.samples.labels != IGNORE).tolist():
        patch = store.read(np.array([row]))
        if patch.size < MIN_PATCH_VALUES:
            return
        if patch.min() != patch.max():
            yield row, hashlib.sha256(patch.tobytes()).hexdigest()
