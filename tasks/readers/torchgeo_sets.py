"""Access to torchgeo datasets, through their public constructors and `__getitem__` only."""

import inspect
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from geoshift.tasks.config.domain import TorchgeoDomain, TorchgeoSpec
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.errors import GeoshiftError, MissingDataError, make_unknown_name_error
from geoshift.tasks.readers.annotations import Annotation, convert_to_boxes
from geoshift.tasks.readers.images import open_image
from geoshift.tasks.readers.items import Item, ItemSource, OpenedItem, select_names
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.listing import list_files
from geoshift.tasks.readers.masks import open_mask
from geoshift.tasks.readers.rasters import Raster


def import_torchgeo(submodule: str) -> Any:
    """Import `torchgeo.<submodule>` on demand. It takes seconds, and most tasks do not need it."""
    try:
        return import_module(f"torchgeo.{submodule}")
    except ModuleNotFoundError as error:
        raise GeoshiftError(
            f"This needs torchgeo ({error}). In the checkout, run: pip install '.[torchgeo]'"
        ) from None


def build_torchgeo_datasets(
    spec: TorchgeoSpec, directory: Path, download: bool = False
) -> dict[str, Any]:
    """Return the dataset of each split. Checksums are verified only if `download` is true."""
    datasets = import_torchgeo("datasets")
    if spec.name not in datasets.__all__:
        raise make_unknown_name_error("torchgeo data set", spec.name, datasets.__all__)
    dataset_class = getattr(datasets, spec.name)
    flag_names = {"download", "checksum"} & inspect.signature(dataset_class).parameters.keys()
    options = {**spec.options, "root": str(directory), **dict.fromkeys(flag_names, download)}
    try:
        return {
            split: dataset_class(**options, **({"split": split} if spec.splits else {}))
            for split in spec.splits or ["all"]
        }
    except FileNotFoundError as error:
        raise MissingDataError(
            f"{directory} does not hold all of {spec.name} ({error.filename or 'not found'}). "
            "`geoshift data fetch` gets a task's data, or says how to."
        ) from None
    except Exception as error:  # the exception types differ between datasets
        raise GeoshiftError(f"torchgeo's {spec.name} fails on {directory}: {error!r}") from None


def index_torchgeo_samples(
    task: Task, domain: TorchgeoDomain, legend: Legend, directory: Path
) -> ItemSource:
    """Index a torchgeo dataset. Samples are named `split/index` or `split/city/index`."""

    def open_sample(dataset: Any, index: int, name: str) -> OpenedItem:
        location = f"Sample {name} of {domain.torchgeo.name} in {directory}"
        try:
            sample = {key: np.asarray(value) for key, value in dataset[index].items()}
        except Exception as error:
            raise GeoshiftError(f"{location} cannot be read ({error}). Restore the file.") from None
        raster = Raster.from_array(location, np.moveaxis(sample["image"], 0, -1))
        image = open_image([raster], task, domain)
        if task.kind == "segmentation":
            mask = open_mask(Raster.from_array(location, sample["mask"].squeeze()), legend)
            return OpenedItem([image], mask)
        class_ids = np.ravel(sample["labels" if "labels" in sample else "label"]).tolist()
        keys = (
            [dataset.classes[class_id] for class_id in class_ids]
            if legend.uses_names
            else class_ids
        )
        if task.kind == "classification":
            return OpenedItem([image], legend.get_label(keys[0], location))
        annotations = map(partial(Annotation, location), sample["bbox_xyxy"].tolist(), keys)
        return OpenedItem([image], convert_to_boxes(annotations, image.shape, domain, legend))

    def list_items() -> list[Item]:
        items = {}
        for split, dataset in build_torchgeo_datasets(domain.torchgeo, directory).items():
            prefixes = [split] * len(dataset)
            if split in domain.cities:
                cities = _read_cities(directory / domain.cities[split], len(dataset))
                prefixes = [f"{split}/{city}" for city in cities]
            for index, prefix in enumerate(prefixes):
                name = f"{prefix}/{index}"
                items[name] = Item(name, [], partial(open_sample, dataset, index, name))
        return [items[name] for name in select_names(items, domain, directory)]

    return ItemSource(directory, list(list_files(directory).values()), list_items)


def _read_cities(file: Path, sample_count: int) -> list[str]:
    """Read the city of each sample from the `city` dataset of an HDF5 file."""
    import h5py

    try:
        with h5py.File(file) as content:
            cities = [city.decode() for city in content["city"][:].ravel()]
    except (OSError, KeyError) as error:
        raise GeoshiftError(f"{file} gives no `city` ({error}). Get version 4 of it.") from None
    if len(cities) != sample_count:
        raise GeoshiftError(f"{file} has {len(cities):,} rows for {sample_count:,} samples.")
    return cities
