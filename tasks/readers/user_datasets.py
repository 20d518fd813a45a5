"""Index a torch dataset that the user's code builds."""

from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoshift.tasks.config.domain import DatasetDomain
from geoshift.tasks.config.task import Task
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.core.imports import call_definition
from geoshift.tasks.readers.annotations import Annotation, convert_to_boxes
from geoshift.tasks.readers.geo_tiles import to_indexable
from geoshift.tasks.readers.images import open_image
from geoshift.tasks.readers.items import Item, ItemSource, OpenedItem, select_names
from geoshift.tasks.readers.legend import Legend
from geoshift.tasks.readers.listing import list_files
from geoshift.tasks.readers.masks import open_mask
from geoshift.tasks.readers.rasters import Raster
from geoshift.tasks.readers.torch_samples import get_image, get_label


def index_dataset_samples(
    task: Task, domain: DatasetDomain, legend: Legend, directory: Path
) -> ItemSource:
    """Index the dataset of `domain`. A sample is named by its index."""
    task.import_user_code()
    lock = Lock()  # samples are decoded in threads, which a dataset may not expect

    def open_sample(dataset: Any, index: int) -> OpenedItem:
        location = f"Sample {index} of {domain.dataset} in {directory}"
        try:
            with lock:
                sample = dataset[index]
            image, label = get_image(sample), get_label(sample, task.label_type)
            dates = np.split(_to_channels_last(image), len(task.dates), axis=-1)
        except Exception as error:  # the dataset's code may raise any type
            raise GeoshiftError(f"{location} cannot be read: {error}") from error
        layers = [open_image([Raster.from_array(location, date)], task, domain) for date in dates]
        if task.label_type == "mask":
            mask = Raster.from_array(location, np.asarray(label).squeeze())
            return OpenedItem(layers, open_mask(mask, legend))
        if task.label_type == "image":
            reference = Raster.from_array(location, _to_channels_last(label))
            return OpenedItem(layers, open_image([reference], task, domain))
        keys = np.ravel(label[1] if task.label_type == "boxes" else label).tolist()
        if task.label_type == "class":
            return OpenedItem(layers, legend.get_label(keys[0], location))
        annotations = map(partial(Annotation, location), np.asarray(label[0]).tolist(), keys)
        return OpenedItem(layers, convert_to_boxes(annotations, layers[0].shape, domain, legend))

    def list_items() -> list[Item]:
        dataset = call_definition(domain.dataset, root=str(directory), **domain.options)
        dataset = to_indexable(dataset, domain.tile, f"The result of '{domain.dataset}'")
        names = select_names(map(str, range(len(dataset))), domain, directory)
        return [Item(name, [], partial(open_sample, dataset, int(name))) for name in names]

    return ItemSource(directory, list(list_files(directory).values()), list_items)


def _to_channels_last(image: Any) -> NDArray[Any]:
    """Convert [bands, H, W] or [dates, bands, H, W], or a Pillow image, to [H, W, channels]."""
    array = np.asarray(image)
    if hasattr(image, "getbands"):
        return np.atleast_3d(array)
    return np.moveaxis(array.reshape(-1, *array.shape[-2:]), 0, -1)
