"""Build the pools that a run may read from the stores. Target labels are withheld here."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geoshift.benchmark.data.domain_store import DomainStore
from geoshift.benchmark.data.roles import count_source_classes
from geoshift.benchmark.data.tiles import (
    BoxTileReader,
    SubsampledTileReader,
    TileReader,
    list_windows,
)
from geoshift.benchmark.planning.run import Run
from geoshift.benchmark.runtime.code_hash import hash_code
from geoshift.methods import Need, Pool
from geoshift.methods.pool import LabelledPool
from geoshift.methods.training.inputs import DomainPair, TrainingInputs
from geoshift.methods.training.seeding import create_rng
from geoshift.tasks.config.settings import OTHERS
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.core.ordering import compute_index_in_class
from geoshift.tasks.core.tiling import Grid
from geoshift.tasks.kinds import load_kind
from geoshift.tasks.readers.splits import SPLITS


def is_oracle(run: Run) -> bool:
    """Return whether the run's method trains on the labels of the target's training split."""
    return Need.TARGET_LABELS in run.method.card.needs


def get_target_pool_name(run: Run) -> str:
    """Return the key of the store that the unlabeled target samples come from."""
    return OTHERS if run.board.task.setting_spec.pooled_side == "targets" else run.direction.target


def build_training_inputs(
    run: Run, stores: Mapping[str, DomainStore], device: torch.device
) -> TrainingInputs:
    """Select the labeled source, the unlabeled target and any further data that the card needs."""
    task, target = run.board.task, stores[get_target_pool_name(run)]
    labeled_store = stores[run.direction.target if is_oracle(run) else run.direction.source]
    grid = run.track.build_grid() if task.dense else None

    source, source_indices = _build_source_pool(run, labeled_store, grid, device)
    if grid or (task.patch and task.pool == "scene"):
        source = source.with_scene(
            build_pool(
                labeled_store, _select_unlabeled_indices(run, labeled_store, "scene"), grid, device
            )
        )
    target_indices, needs = _select_unlabeled_indices(run, target, "target"), run.method.card.needs
    shots, shot_rows = (
        _sample_shots(run, target, device) if Need.SHOTS in needs else (None, np.zeros(0))
    )
    return TrainingInputs(
        kind=load_kind(task.kind)(count_source_classes(task, run.direction)),
        track=run.track,
        bands=task.band_names,
        seed=run.seed,
        source=source,
        target=build_pool(target, target_indices, grid, device),
        source_key=compute_digest(
            labeled_store.key, source_indices.tolist(), task.transductive, hash_code(TileReader)
        ),
        target_key=compute_digest(target.key, target_indices.tolist(), shot_rows.tolist()),
        evaluation_key=compute_digest(target.key, run.split, task.metric),
        domain_pair=_build_domain_pair(run, stores, grid, device) if run.track.translator else None,
        shots=shots,
        paired_pools=_build_paired_pools(run, labeled_store, target, device)
        if Need.TWINS in needs
        else None,
        query_rounds=task.queries.rounds if task.queries else 0,
        domains=None
        if labeled_store.domains is None
        else labeled_store.domains[source_indices[:, 0] if grid else source_indices],
        setting_spec=task.setting_spec,
    )


def _sample_shots(run: Run, target: DomainStore, device: torch.device) -> tuple[LabelledPool, Ints]:
    rows = create_rng(run.seed, "shots").permutation(target.get_labeled_rows("train"))
    rows = rows[compute_index_in_class(target.samples.labels[rows]) < (run.board.task.shots or 0)]
    return _build_labeled_pool(target, rows, device), rows


def build_oracle_pool(run: Run, target: DomainStore, device: torch.device) -> LabelledPool:
    """Return the samples that may be queried: the training split, which is never scored."""
    rows, budget = (
        create_rng(run.seed, "oracle").permutation(target.get_rows("train")),
        run.board.task.queries,
    )
    if budget and budget.rounds * budget.batch > len(rows):
        raise GeoshiftError(
            f"{run.board.task.name}: `queries` asks for more than the {len(rows):,} samples in the "
            f"training split of '{run.direction.target}'. Lower it."
        )
    return _build_labeled_pool(target, rows, device)


def _build_paired_pools(
    run: Run, source: DomainStore, target: DomainStore, device: torch.device
) -> tuple[Pool, Pool]:
    """Return aligned source and target pools of the pixels that are in both training splits."""
    target_rows = create_rng(run.seed, "twins").permutation(target.get_rows("train"))
    source_rows = find_rows_by_name(source, target.samples.names[target_rows])
    keep_mask = np.isin(source_rows, source.get_rows("train"))
    return build_pool(source, source_rows[keep_mask], None, device), build_pool(
        target, target_rows[keep_mask], None, device
    )


def find_rows_by_name(store: DomainStore, names: NDArray[Any]) -> Ints:
    """Return the row of each name, or -1 if it is absent. A pixel is named by its coordinates."""
    rows_by_name = {name: row for row, name in enumerate(store.samples.names.tolist())}
    return np.array([rows_by_name.get(name, -1) for name in names.tolist()])


def _build_domain_pair(
    run: Run, stores: Mapping[str, DomainStore], grid: Grid | None, device: torch.device
) -> DomainPair:
    names = sorted([run.direction.source, get_target_pool_name(run)])
    domain_indices = [
        _select_unlabeled_indices(run, stores[name], f"pair {name}") for name in names
    ]
    first, second = (
        build_pool(stores[name], indices, grid, device)
        for name, indices in zip(names, domain_indices, strict=True)
    )
    key = compute_digest(
        [stores[name].key for name in names],
        [indices.tolist() for indices in domain_indices],
        hash_code(TileReader),
    )
    return DomainPair(first, second, key, names[0] == get_target_pool_name(run))


def get_scorable_pool_labels(run: Run, target: DomainStore, count: int) -> tuple[Tensor, Tensor]:
    """Return the true labels that the first `count` pseudo-labels may be scored against.

    Only the training split and `run.split` are read, so a `dev` run reveals nothing about `test`.

    Returns:
        The indices of the scorable samples in the target pool, and their labels.
    """
    task, indices = run.board.task, _select_unlabeled_indices(run, target, "target")[:count]
    allowed_rows = np.concatenate(
        [target.get_labeled_rows("train"), target.get_labeled_rows(run.split)]
    )
    scorable_indices = np.flatnonzero(
        np.isin(indices[:, 0] if task.dense else indices, allowed_rows)
    )
    if task.dense and len(scorable_indices):
        labels = _open_label_tiles(run, target, indices)(scorable_indices)
    else:
        labels = target.samples.labels[indices[scorable_indices].ravel()]
    if task.setting_spec.has_unknown:  # unknown samples get a class that no pseudo-label can have
        labels = np.where(
            labels < len(task.classes), labels, count_source_classes(task, run.direction)
        )
    return torch.from_numpy(scorable_indices), torch.from_numpy(labels)


def _select_unlabeled_indices(run: Run, store: DomainStore, role: str) -> Ints:
    """Return shuffled rows, or [windows, 3] non-empty windows for dense kinds."""
    task = run.board.task
    indices = store.get_rows(*SPLITS) if task.transductive else store.get_rows("train")
    if task.dense:
        indices = list_windows(store.scenes, indices, run.track.build_grid())
        indices = indices[
            TileReader(store.scenes, indices, run.track.build_grid().size).get_nonempty_mask()
        ]
    return create_rng(run.seed, role).permutation(indices)


def _build_source_pool(
    run: Run, store: DomainStore, grid: Grid | None, device: torch.device
) -> tuple[LabelledPool, Ints]:
    """Return the shuffled, labeled training pool, and its rows or windows in `store`."""
    task, rng = run.board.task, create_rng(run.seed, "source")
    if grid is None:
        rows = rng.permutation(store.get_labeled_rows("train"))
        if task.source_per_class:
            rows = rows[compute_index_in_class(store.samples.labels[rows]) < task.source_per_class]
        return _build_labeled_pool(store, rows, device), rows

    windows = rng.permutation(list_windows(store.scenes, store.get_labeled_rows("train"), grid))
    keep_mask = _open_label_tiles(run, store, windows).get_nonempty_mask()
    # A tile without boxes is a background example, whereas one without a mask has no loss.
    if task.label_type == "boxes":
        has_pixels = TileReader(store.scenes, windows, grid.size).get_nonempty_mask()
        ratio = run.track.tiles.background
        max_count = None if ratio is None else round(ratio * keep_mask.sum())
        keep_mask[np.flatnonzero(~keep_mask & has_pixels)[:max_count]] = True
    windows = rng.permutation(windows[keep_mask])
    pool = build_pool(store, windows, grid, device)
    return pool.with_labels(_open_label_tiles(run, store, windows)), windows


def _open_label_tiles(run: Run, store: DomainStore, windows: Ints) -> TileReader:
    """Return the reader of the labels in `windows`, at the resolution of the predictions."""
    track, size = run.track, run.track.build_grid().size
    if track.uses_patch_features:
        pixel_windows = windows * [1, track.cell_size, track.cell_size]
        return SubsampledTileReader(
            store.labels, pixel_windows, size * track.cell_size, size * track.outputs_per_cell
        )
    reader_class = BoxTileReader if run.board.task.label_type == "boxes" else TileReader
    return reader_class(store.labels, windows, size)


def _build_labeled_pool(store: DomainStore, rows: Ints, device: torch.device) -> LabelledPool:
    return build_pool(store, rows, None, device).with_labels(store.samples.labels[rows].__getitem__)


def build_pool(store: DomainStore, indices: Ints, grid: Grid | None, device: torch.device) -> Pool:
    """Return an unlabeled pool, which must hold no reference to the store's labels.

    Args:
        indices: Rows of `store`, or [windows, 3] windows if there is a `grid`.
    """
    if grid:
        return Pool(TileReader(store.scenes, indices, grid.size), len(indices), device)
    read = store.read
    return Pool(lambda positions: read(indices[positions]), len(indices), device)
