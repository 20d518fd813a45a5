"""Open the domain stores of each board once per process."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from geoshift.benchmark.data.domain_store import DomainStore, open_store
from geoshift.benchmark.data.feature_store import open_feature_store
from geoshift.benchmark.data.roles import assign_domain_roles
from geoshift.benchmark.planning.run import DataIdentity, Run
from geoshift.tasks.config.bands import build_resampling_matrix
from geoshift.tasks.config.domain import ImageDomain
from geoshift.tasks.core.hashing import compute_digest


class BoardData:
    """The decoded domains of one board.

    Attributes:
        pixel_stores: The store of each domain of the task, by name.
        identity: The hashes of their content and splits.
    """

    def __init__(self, run: Run, data_root: Path | None) -> None:
        task, size = run.board.task, run.track.size
        self.pixel_stores = {name: open_store(task, name, size, data_root) for name in task.domains}
        content_hashes = {
            name: store.samples.fingerprint for name, store in self.pixel_stores.items()
        }
        # The splits of all other domains are determined by their content and the task file.
        split_hashes = {
            name: self.pixel_stores[name].samples.hash_splits()
            for name, domain in task.domains.items()
            if isinstance(domain, ImageDomain) and (task.dense or domain.splits or domain.group)
        }
        fingerprint = (
            compute_digest(content_hashes, split_hashes)
            if split_hashes
            else compute_digest(content_hashes)
        )
        self.identity = DataIdentity(fingerprint, compute_digest(content_hashes))

    def get_run_stores(self, run: Run, device: torch.device) -> dict[str, DomainStore]:
        """Return the stores that `run` reads: pixels, or feature vectors on a frozen track.

        The keys are the names in `run.direction`, plus `OTHERS` in a multi-target setting.
        """
        task = run.board.task
        stores = {
            name: self.pixel_stores[name]
            for name in (task.domains if task.setting_spec.pooled_side else run.direction)
        }
        if task.own_bands and not run.method.traits.supports_different_bands:
            source_band_count, target_band_count = (
                len(task.get_domain_bands(task.domains[name])) for name in run.direction
            )
            stores[run.direction.target] = _resample_bands(
                stores[run.direction.target], target_band_count, source_band_count
            )
        if run.track.mode == "frozen":
            stores = {
                name: open_feature_store(store, run.track, task.band_names, device)
                for name, store in stores.items()
            }
        return assign_domain_roles(task, run.direction, stores)


def _resample_bands(
    store: DomainStore, input_band_count: int, output_band_count: int
) -> DomainStore:
    weights = build_resampling_matrix(input_band_count, output_band_count)
    return replace(
        store,
        key=compute_digest(store.key, output_band_count),
        read=lambda rows: store.read(rows) @ weights,
    )


@dataclass
class BoardDataCache:
    """An in-memory cache of `BoardData`, by task and image size."""

    data_root: Path | None
    _boards: dict[str, BoardData] = field(default_factory=dict)

    def get_board_data(self, run: Run) -> BoardData:
        # The board's hash cannot be the key, because it omits the paths of the files.
        key = f"{run.track.size} {run.board.task.model_dump_json()}"
        if key not in self._boards:
            self._boards[key] = BoardData(run, self.data_root)
        return self._boards[key]
