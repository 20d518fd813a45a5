"""Apply a dense network to whole images, one row of windows at a time."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import torch
from numpy.typing import NDArray

from geoshift.benchmark.data.tiles import TileReader
from geoshift.benchmark.mapping.inference.sample_inference import get_chunk_size
from geoshift.benchmark.mapping.inference.threads import map_in_threads
from geoshift.benchmark.mapping.io.cog_writer import build_palette, create_class_map, create_cog
from geoshift.benchmark.mapping.io.grids import RasterGrid, Window, to_rasterio_window
from geoshift.benchmark.mapping.io.output_transaction import OutputTransaction
from geoshift.benchmark.mapping.io.summary import MapSummary
from geoshift.benchmark.mapping.io.thumbnails import THUMBNAIL_SIZE, Thumbnail
from geoshift.benchmark.mapping.models.exported_model import ExportedModel
from geoshift.benchmark.mapping.models.novelty import compute_confidence_weight
from geoshift.benchmark.runtime.console import ConsoleReporter
from geoshift.benchmark.visualization.drawing import convert_to_rgb, draw_boxes, resize_to_cell
from geoshift.tasks.config.domain import ImageDomain
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.boxes import REGULAR
from geoshift.tasks.kinds.detection import iterate_windows, merge_windows
from geoshift.tasks.kinds.outputs import Prediction
from geoshift.tasks.readers.images import get_value_scale
from geoshift.tasks.readers.items import Item
from geoshift.tasks.readers.layers import check_aligned, resample_layer
from geoshift.tasks.readers.rasters import open_raster
from geoshift.tasks.readers.scenes import compute_zoom, stack_dates

# Reads are aligned to the usual tile height, so that no tile is decoded twice.
READ_BLOCK_ROWS = 256
CPU_BATCH_PIXELS = 2**18  # pixels in one batch of windows
MIN_BOX_CONFIDENCE = 0.2
BOX_COLUMNS = ["file", "class", "confidence", "left", "top", "right", "bottom", "wkt", "crs"]

Array = NDArray[Any]


def get_batch_size(window_size: int, device: torch.device) -> int:
    return max(CPU_BATCH_PIXELS * (1 if device.type == "cpu" else 16) // window_size**2, 1)


@dataclass
class SlidingWindowPredictor:
    """Predicts one image, or one bitemporal pair, and writes the result."""

    model: ExportedModel
    item: Item
    domain: ImageDomain
    device: torch.device
    summary: MapSummary
    reporter: ConsoleReporter | None

    def __post_init__(self) -> None:
        assert self.model.spec.task
        self.task = self.model.spec.task
        self.window_grid = self.model.spec.track.build_grid(evaluation=True)
        check_aligned(dates := self.item.open().dates)
        self.raster_grid = RasterGrid.from_raster(dates[0])
        zoom = compute_zoom(self.task, self.domain, dates[0])
        self.dates = [resample_layer(date, zoom, bilinear=True) for date in dates]
        self.shape = self.dates[0].shape
        self.pending_strips: deque[Array] = deque(
            maxlen=0 if self.task.label_type == "boxes" else None
        )
        self.thumbnail = Thumbnail(self.shape, np.nan, len(self.task.band_names))

    def _iterate_windows(self) -> Iterator[Array]:
        """Yield batches of windows, and append the pixels of each row to `pending_strips`."""
        size = self.window_grid.size
        height, width = self.shape
        band_count = len(self.task.band_names)
        tops = self.window_grid.compute_starts(height).tolist()
        lefts = self.window_grid.compute_starts(width)
        window_origins = np.column_stack([0 * lefts, 0 * lefts, lefts])
        windows_per_batch = get_batch_size(size, self.device)
        buffer_start = 0
        buffer_end = 0
        buffers = list[Array]()
        for top in self.reporter.track_progress(tops, "Mapping") if self.reporter else tops:
            buffers, buffer_start = [buffer[top - buffer_start :] for buffer in buffers], top
            if (required_end := min(top + size, height)) > buffer_end:
                read_end = min(ceil(required_end / READ_BLOCK_ROWS) * READ_BLOCK_ROWS, height)
                rows, buffer_end = slice(buffer_end, read_end), read_end
                new_rows = stack_dates(self.dates, rows, np.float32)
                self.thumbnail.add((rows, slice(0, width)), new_rows[..., -band_count:])
                buffers = [np.concatenate([*buffers, new_rows])]
            strip = buffers[0][:size]
            self.pending_strips.append(strip)
            crops = TileReader([strip], window_origins, size)
            for start in range(0, len(lefts), windows_per_batch):
                yield crops(np.arange(start, min(start + windows_per_batch, len(lefts))))

    def _iterate_predictions(self) -> Generator[Prediction, None, None]:
        @torch.no_grad()
        def predict_batch(windows: Array) -> Prediction:
            return self.model.predict(
                torch.from_numpy(windows).to(self.device).movedim(-1, 1)
            ).cpu()

        # A method may adapt to each batch, so batches must run in order.
        if self.model.predict_function:
            return (predict_batch(windows) for windows in self._iterate_windows())
        return map_in_threads(predict_batch, self._iterate_windows(), self.device)

    def _iterate_strips(self) -> Iterator[tuple[Window, Array, Array]]:
        """Yield (window, blended predictions, input pixels) at the image's native resolution."""
        row_indices, column_indices = (
            ((np.arange(native_size) + 0.5) * resampled_size / native_size).astype(int)
            for native_size, resampled_size in zip(self.raster_grid.shape, self.shape, strict=True)
        )
        with closing(self._iterate_predictions()) as predictions:
            windows = (window for batch in predictions for window in batch.values.numpy())
            for rows, values in self.window_grid.blend_windows(windows, self.shape):
                first, last = np.searchsorted(row_indices, [rows.start, rows.stop]).tolist()
                pixels = self.pending_strips.popleft()[: len(values)]
                if self.shape != self.raster_grid.shape:
                    nearest = np.ix_(row_indices[first:last] - rows.start, column_indices)
                    values, pixels = values[nearest], pixels[nearest]
                if last > first:
                    yield (slice(first, last), slice(0, len(column_indices))), values, pixels
            next(predictions, None)  # exhaust the generator to finish the progress bar

    def _set_previews(self, **extra_previews: Array) -> None:
        image = convert_to_rgb(self.thumbnail.array, self.task.band_names)
        self.summary.previews = self.summary.previews or {self.item.name: image, **extra_previews}

    def write_class_map(self, output_path: Path, outputs: OutputTransaction) -> None:
        with create_class_map(
            output_path, self.raster_grid, self.model.spec.legend, outputs, self.summary
        ) as write_window:
            for window, values, pixels in self._iterate_strips():
                max_probability, labels = torch.from_numpy(values).max(-1)
                chunks = (
                    torch.from_numpy(pixels)
                    .to(self.device)
                    .flatten(0, 1)
                    .split(get_chunk_size(self.device))
                )
                novelty = (
                    torch.cat(list(map(self.model.score_novelty, chunks))).view(labels.shape).cpu()
                )
                labels[torch.from_numpy(np.isnan(pixels[..., 0]))] = IGNORE
                confidence = (max_probability * compute_confidence_weight(novelty)).nan_to_num()
                write_window(window, labels.numpy(), confidence.numpy(), (novelty > 1).numpy())
        self._set_previews()

    def write_restored_image(self, output_path: Path, outputs: OutputTransaction) -> None:
        """Write the restored image in the dtype and units of the input file."""
        dtype = open_raster(self.item.files[0]).read(slice(0, 1)).dtype
        bands, unit = self.task.band_names, get_value_scale(dtype, self.domain)
        thumbnail = Thumbnail(self.raster_grid.shape, np.nan, len(bands))
        with create_cog(
            outputs.stage(output_path), self.raster_grid, count=len(bands), dtype=dtype
        ) as dataset:
            dataset.descriptions = bands
            for window, values, pixels in self._iterate_strips():
                restored, valid = values.clip(0, 1), ~np.isnan(pixels[..., 0])
                encoded = (unit * restored).round() if dtype.kind in "iu" else unit * restored
                dataset.write(
                    np.moveaxis(encoded, -1, 0).astype(dtype), window=to_rasterio_window(window)
                )
                dataset.write_mask(valid, window=to_rasterio_window(window))
                thumbnail.add(window, restored, valid)
        self._set_previews(restored=convert_to_rgb(thumbnail.array, bands))

    def detect_boxes(self) -> list[list[object]]:
        """Return a row of `BOX_COLUMNS` for each detection, in native pixel coordinates."""
        with closing(self._iterate_predictions()) as predictions:
            detections = merge_windows(iterate_windows(predictions), self.window_grid, self.shape)
            next(predictions, None)
        detections = detections[detections[:, 5] >= MIN_BOX_CONFIDENCE]
        legend = self.model.spec.legend
        self.summary.add(
            detections[:, 4].astype(int), detections[:, 5], np.zeros(len(detections), bool)
        )
        image = resize_to_cell(
            convert_to_rgb(self.thumbnail.array, self.task.band_names), THUMBNAIL_SIZE
        )
        display_boxes = np.column_stack([detections[:, :5], np.full(len(detections), REGULAR)])
        self._set_previews(
            boxes=np.asarray(
                draw_boxes(
                    image, display_boxes, THUMBNAIL_SIZE / max(self.shape), build_palette(legend)
                )
            )
        )

        corners = detections[:, :4] * np.tile(
            np.divide(self.raster_grid.shape, self.shape)[::-1], 2
        )
        crs, transform, rows = self.raster_grid.crs, self.raster_grid.transform, []
        for box, (label, score) in zip(
            corners.round(1).tolist(), detections[:, 4:].tolist(), strict=True
        ):
            outline = shapely.transform(
                shapely.box(*box), lambda xy: np.column_stack(transform @ xy.T)
            )
            georeference = [outline.wkt, crs.to_string()] if crs else ["", ""]
            rows.append(
                [self.item.name, legend[int(label)].name, round(score, 3), *box, *georeference]
            )
        return rows
