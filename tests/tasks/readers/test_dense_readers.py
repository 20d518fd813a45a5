"""Tests of the readers of segmentation, change and detection tasks."""

import json

import dense_tasks
import h5py
import numpy as np
import pytest
import synthetic_tasks
from dense_tasks import COLUMNS, ROWS, open_domain_store, save_raster, update_north_domain
from PIL import Image
from rasterio.transform import from_origin
from rasterio.warp import transform

from geoshift import GeoshiftError
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.core.arrays import IGNORE
from geoshift.tasks.core.boxes import CROWD, DIFFICULT
from geoshift.tasks.readers import layers
from geoshift.tasks.readers.rasters import load_array

COLORS = np.array([[255, 255, 255], [0, 0, 255], [0, 255, 0]], np.uint8)
LEGEND = {"ground": "#FFFFFF", "red": "#0000ff", "green": "#00ff00"}
UTM = {"crs": "EPSG:32631", "transform": from_origin(500_000, 5_000_000, 2, 2)}


@pytest.fixture
def task_file(tmp_path):
    return dense_tasks.write_dense_task(tmp_path / "Données à moi", "segmentation")


@pytest.fixture
def detection_task_file(tmp_path):
    return dense_tasks.write_dense_task(tmp_path / "boxes", "detection")


def get_north_path(task_file, name=""):
    return task_file.parent / "north" / name


def rewrite_files(task_file, subdirectory, write_file):
    for file in sorted(get_north_path(task_file, subdirectory).iterdir()):
        array = np.array(Image.open(file))
        file.unlink()
        write_file(file, array)


def assert_stores_equal(actual, expected):
    assert actual.samples.splits.tolist() == expected.samples.splits.tolist()
    for actual_array, expected_array in zip(
        actual.scenes + actual.labels, expected.scenes + expected.labels, strict=True
    ):
        np.testing.assert_allclose(actual_array, expected_array, atol=1e-3)


def save_with_palette(file, mask):
    image = Image.fromarray(mask)
    image.putpalette(COLORS.ravel().tolist())
    image.save(file)


IMAGE_WRITERS = {
    "upper case": lambda file, array: save_raster(file.with_suffix(".TIF"), array),
    "16-bit tiff": lambda file, array: save_raster(
        file.with_suffix(".tiff"), array.astype(np.uint16) * 257
    ),
    "16-bit png": lambda file, array: save_raster(
        file, array.astype(np.uint16) * 257, driver="PNG"
    ),
    "alpha": lambda file, array: Image.fromarray(array).convert("RGBA").save(file),
    "envi": lambda file, array: save_raster(file.with_suffix(""), array, driver="ENVI"),
    "envi by line": lambda file, array: save_raster(
        file.with_suffix(".img"), array, driver="ENVI", interleave="bil"
    ),
    "numpy": lambda file, array: np.save(file.with_suffix(".npy"), array),
}
MASK_WRITERS = {
    "palette as ids": (save_with_palette, None),
    "palette as colors": (save_with_palette, LEGEND),
    "palette tiff": (
        lambda file, array: save_with_palette(file.with_suffix(".tif"), array),
        LEGEND,
    ),
    "colors": (lambda file, array: save_raster(file, COLORS[array]), LEGEND),
    "colors and alpha": (
        lambda file, array: Image.fromarray(COLORS[array]).convert("RGBA").save(file),
        LEGEND,
    ),
    "gray as rgb": (lambda file, array: Image.fromarray(array).convert("RGB").save(file), None),
    "16-bit png": (lambda file, array: Image.fromarray(array.astype(np.uint16)).save(file), None),
    "float tiff": (
        lambda file, array: save_raster(file.with_suffix(".tif"), array.astype(np.float32)),
        None,
    ),
}


@pytest.mark.parametrize("encoding", IMAGE_WRITERS)
def test_image_is_equal_in_all_formats(encoding, task_file):
    baseline = open_domain_store(task_file)
    rewrite_files(task_file, "images", IMAGE_WRITERS[encoding])
    assert_stores_equal(open_domain_store(task_file), baseline)


@pytest.mark.parametrize("encoding", MASK_WRITERS)
def test_mask_is_equal_in_all_formats(encoding, task_file):
    baseline = open_domain_store(task_file)
    rewrite_files(task_file, "masks", MASK_WRITERS[encoding][0])
    assert_stores_equal(
        open_domain_store(update_north_domain(task_file, classes=MASK_WRITERS[encoding][1])),
        baseline,
    )


def test_16_bit_png_preserves_low_byte(task_file):
    baseline = open_domain_store(task_file)
    rewrite_files(
        task_file,
        "images",
        lambda file, array: save_raster(file, array.astype(np.uint16), driver="PNG"),
    )
    assert_stores_equal(open_domain_store(update_north_domain(task_file, scale=255)), baseline)


def test_unrelated_files_and_directory_case_do_not_change_store_key(task_file):
    baseline = open_domain_store(task_file)
    image_directory = get_north_path(task_file, "images").rename(
        get_north_path(task_file, "Images")
    )
    for file_name in ("Thumbs.db", "._3.png", "3.png.aux.xml", "../masks/.DS_Store"):
        (image_directory / file_name).write_text("not an image")
    assert open_domain_store(task_file).key == baseline.key


def test_per_band_files_are_reordered_and_substituted_by_band_map(task_file):
    baseline = open_domain_store(task_file)

    def write_band_files(file, array):
        for name, band_index in ("B4", 0), ("B3", 1), ("B8", 2):
            save_raster(file.with_name(f"{file.stem}_{name}.tif"), array[..., band_index])

    rewrite_files(task_file, "images", write_band_files)
    options = {"bands": ["nir", "green", "Red"], "band_map": {"blue": "nir"}}
    assert_stores_equal(
        open_domain_store(
            update_north_domain(task_file, images="images/{id}_{B8,B3,B4}", **options)
        ),
        baseline,
    )


def make_file_editor(subdirectory, edit_array, suffix=".png", **profile):
    def edit_file(task_file):
        file = get_north_path(task_file, f"{subdirectory}/3.png")
        array = edit_array(np.array(Image.open(file)))
        file.unlink()
        save_raster(file.with_suffix(suffix), array, **profile)

    return edit_file


def make_pixel_setter(value, dtype=None):
    def set_pixel(array):
        array = array.astype(dtype or array.dtype)
        array[0, 0] = value
        return array

    return set_pixel


def write_truncated_envi(task_file):
    make_file_editor("images", np.copy, "", driver="ENVI")(task_file)
    get_north_path(task_file, "images/3").write_bytes(
        get_north_path(task_file, "images/3").read_bytes()[:-50]
    )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (
            make_file_editor("masks", make_pixel_setter(7)),
            r"3\.png holds the value 7, which is outside the legend",
        ),
        (make_file_editor("masks", lambda array: COLORS[array]), r"3\.png is in colour"),
        (
            make_file_editor("masks", lambda array: array[1:]),
            r"images.3\.png is 48 x 40 .*masks.3\.png is 48 x 39",
        ),
        (
            make_file_editor("images", make_pixel_setter(np.nan, np.float32), ".tif"),
            r"3\.tif holds NaN",
        ),
        (
            make_file_editor("images", lambda array: array[..., :2].astype(np.uint16), ".tif"),
            r"3\.tif has 2 bands",
        ),
        (write_truncated_envi, "3 cannot be read .*shorter than its header"),
        (
            lambda task_file: get_north_path(task_file, "masks/3.png").unlink(),
            r"images.3\.png has no partner .*'masks'",
        ),
        (
            lambda task_file: get_north_path(task_file, "images/3.png").unlink(),
            r"masks.3\.png has no partner .*'images'",
        ),
        (
            lambda task_file: save_raster(get_north_path(task_file, "images/3.jpg"), COLORS[None]),
            r"3\.jpg and .*3\.png both match",
        ),
        (
            lambda task_file: update_north_domain(task_file, count=11),
            "has 10 of the domain's images",
        ),
        (
            lambda task_file: update_north_domain(task_file, splits={"test": ["3", "33"]}),
            "lacks '33'",
        ),
        (
            lambda task_file: update_north_domain(task_file, splits={"test": ["3"], "dev": ["3"]}),
            "puts '3'.* in both",
        ),
        (
            lambda task_file: update_north_domain(task_file, bands=["nir", "red", "green"]),
            "'north' lacks the band 'blue'",
        ),
        (
            lambda task_file: update_north_domain(task_file, images="pictures"),
            "No image in .* matches 'pictures'",
        ),
        (
            lambda task_file: update_north_domain(task_file, labels="masks/{name}"),
            "must be the same",
        ),
        (
            lambda task_file: update_north_domain(task_file, group="x"),
            "does not match the domain's `group`",
        ),
        (
            lambda task_file: synthetic_tasks.edit_yaml(
                task_file, lambda content: content.update(resolution=1)
            ),
            "Set the domain's `resolution`",
        ),
    ],
)
def test_invalid_input_raises_error_naming_the_cause(corrupt, message, task_file):
    corrupt(task_file)
    with pytest.raises(GeoshiftError, match=message):
        open_domain_store(task_file)


@pytest.mark.parametrize(
    ("others", "expected_label"), [("refuse", None), ("ignore", IGNORE), ("nearest", 2)]
)
def test_color_outside_legend_follows_others_option(others, expected_label, task_file):
    rewrite_files(task_file, "masks", MASK_WRITERS["colors"][0])
    make_file_editor("masks", make_pixel_setter([3, 252, 0]))(task_file)
    update_north_domain(task_file, classes=LEGEND, others=others)
    if expected_label is None:
        with pytest.raises(GeoshiftError, match=r"3\.png holds the colour #03fc00"):
            open_domain_store(task_file)
    else:
        assert open_domain_store(task_file).labels[3][0, :2].tolist() == [expected_label, 0]
        assert (
            open_domain_store(task_file).samples.notes[0].startswith("1 pixels outside the legend")
        )


@pytest.mark.parametrize(
    ("corrupt", "options"),
    [
        (
            make_file_editor("images", make_pixel_setter([0, np.nan, 0], np.float32), ".tif"),
            {"nodata": "nan"},
        ),
        (
            make_file_editor(
                "images", make_pixel_setter(np.nan, np.float32), ".tif", nodata=np.nan
            ),
            {},
        ),
        (make_file_editor("images", make_pixel_setter(-9999, np.int16), ".tif", nodata=-9999), {}),
        (make_file_editor("images", make_pixel_setter(0)), {"nodata": 0}),
        (
            make_file_editor(
                "images",
                lambda array: make_pixel_setter(0)(np.dstack([array, array[..., 0]])),
                driver="PNG",
            ),
            {},
        ),
    ],
)
def test_nodata_pixels_are_nan_and_unlabeled(corrupt, options, task_file):
    corrupt(task_file)
    store = open_domain_store(update_north_domain(task_file, **options))
    assert np.argwhere(np.isnan(store.scenes[3])).tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 2]]
    assert np.argwhere(store.labels[3] == IGNORE).tolist() == [[0, 0]]


def test_nodata_margin_extends_across_strips(tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "STRIP_PIXELS", 100)
    task_file = update_north_domain(
        dense_tasks.write_dense_task(tmp_path, "segmentation", with_nodata=True), nodata_margin=2
    )
    is_nodata = np.isnan(open_domain_store(task_file).scenes[0][..., 0])
    assert is_nodata[:7, :11].all()
    assert is_nodata.sum() == 77


@pytest.mark.parametrize(("resolution", "shape"), [(5, (16, 19)), (1.5, (53, 64))])
def test_resampling_in_strips_matches_pillow_on_full_image(
    resolution, shape, task_file, monkeypatch
):
    monkeypatch.setattr(layers, "STRIP_PIXELS", 400)
    baseline = open_domain_store(task_file)
    rewrite_files(
        task_file, "images", lambda file, array: save_raster(file.with_suffix(".tif"), array, **UTM)
    )
    store = open_domain_store(
        synthetic_tasks.edit_yaml(task_file, lambda content: content.update(resolution=resolution))
    )
    expected = layers.resize_pixels(baseline.scenes[0].astype(np.float32), shape)
    np.testing.assert_allclose(store.scenes[0], expected, atol=1e-3)
    expected_mask = Image.fromarray(baseline.labels[0].astype(np.uint8)).resize(
        shape[::-1], Image.NEAREST
    )
    assert np.array_equal(store.labels[0], expected_mask)


def test_blocks_partition_scene_and_have_correct_class_counts(task_file):
    baseline = open_domain_store(task_file)
    store = open_domain_store(
        synthetic_tasks.edit_yaml(task_file, lambda content: content.update(split={"block": 25}))
    )
    assert store.samples.names[:4].tolist() == ["0@0,0", "0@0,24", "0@20,0", "0@20,24"]
    assert np.array_equal(np.block([store.labels[:2], store.labels[2:4]]), baseline.labels[0])
    assert np.array_equal(store.scenes[3], baseline.scenes[0][20:, 24:])
    for counts, labels in zip(store.samples.counts, store.labels, strict=True):
        assert counts.tolist() == np.bincount(labels.ravel(), minlength=3).tolist()


def test_groups_and_duplicates_stay_in_one_split(tmp_path):
    task_file = update_north_domain(
        dense_tasks.write_dense_task(tmp_path, "segmentation", image_count=24),
        group=r"\d+",
        group_span=2,
    )
    before = open_domain_store(task_file).samples
    splits = dict(zip(map(int, before.names), before.splits, strict=True))
    assert all(splits[index] == splits[index + 1] for index in range(0, 24, 2))
    duplicate_index = next(index for index in splits if splits[index] != splits[0])
    save_raster(
        get_north_path(task_file, f"images/{duplicate_index}.png"),
        Image.open(get_north_path(task_file, "images/0.png")),
    )
    after = open_domain_store(task_file).samples
    assert (after.splits != before.splits).sum() == 2
    assert len(set(after.splits[np.isin(after.names, ["0", str(duplicate_index)])])) == 1


def test_per_class_masks_leave_unmarked_pixels_unlabeled(tmp_path):
    task_file = dense_tasks.write_dense_task(tmp_path, "change")
    baseline = open_domain_store(task_file)

    def write_class_masks(file, mask):
        save_raster(get_north_path(task_file, f"yes/{file.stem}.bmp"), 255 * mask)
        save_raster(
            get_north_path(task_file, f"no/{file.stem}.bmp"),
            255 * np.tri(ROWS, COLUMNS, 0, np.uint8) * (1 - mask),
        )

    rewrite_files(task_file, "label", write_class_masks)
    store = open_domain_store(
        update_north_domain(task_file, labels={"changed": "yes", "unchanged": "no"})
    )
    is_labeled = np.tri(ROWS, COLUMNS, dtype=bool) | (baseline.labels[0] == 1)
    assert np.array_equal(store.labels[0], np.where(is_labeled, baseline.labels[0], IGNORE))
    assert store.scenes[0].shape == (ROWS, COLUMNS, 6)
    swapped_store = open_domain_store(
        update_north_domain(task_file, labels={"changed": "no", "unchanged": "yes"})
    )
    assert np.array_equal(swapped_store.labels[0] == 0, store.labels[0] == 1)
    save_raster(get_north_path(task_file, "no/0.bmp"), np.ones((ROWS, COLUMNS), np.uint8))
    with pytest.raises(GeoshiftError, match="mark one pixel"):
        open_domain_store(task_file)


def test_polygons_in_another_crs_are_rasterized_onto_image(task_file):
    rewrite_files(
        task_file, "images", lambda file, array: save_raster(file.with_suffix(".tif"), array, **UTM)
    )
    ring = [UTM["transform"] * corner for corner in [(4, 2), (10, 2), (10, 5), (4, 5), (4, 2)]]
    ring = np.transpose(transform(UTM["crs"], "OGC:CRS84", *zip(*ring, strict=True))).tolist()
    text = json.dumps({"features": [{"geometry": {"type": "Polygon", "coordinates": [ring]}}]})
    rewrite_files(task_file, "masks", lambda file, _: file.with_suffix(".geojson").write_text(text))
    mask = open_domain_store(
        synthetic_tasks.edit_yaml(task_file, lambda content: content.update(rare=["green"]))
    ).labels[0]
    assert (mask[2:5, 4:10].sum(), mask.sum()) == (18, 18)


def test_mat_7_3_axes_are_transposed_on_load(tmp_path):
    cube = np.arange(24.0).reshape(2, 3, 4)
    with h5py.File(tmp_path / "cube.mat", "w", userblock_size=512) as file:
        file.create_dataset("ori_data", data=cube.T).attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "cube.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert np.array_equal(load_array(tmp_path / "cube.mat", None, 3), cube)


def convert_labels(task_file, format, flag=0):
    """Rewrite the YOLO labels in `format`. Image 3 gets `flag` as its difficult or crowd value."""
    baseline, class_names = open_domain_store(task_file), load_task(task_file).classes
    coco = {"images": [], "annotations": []}
    coco["categories"] = [
        {"id": 7 - index, "name": name.title()} for index, name in enumerate(class_names)
    ]
    for name, [row] in zip(baseline.samples.names, baseline.labels, strict=True):
        x1, y1, x2, y2, label, _ = row.round().astype(int).tolist()
        file, box_flag = get_north_path(task_file, f"labels/{name}.txt"), flag if name == "3" else 0
        if format == "dota":
            corners = f"{x1} {y1 + 4} {x2 - 4} {y1} {x2} {y2 - 4} {x1 + 4} {y2}"
            line = f"{corners} {class_names[label]} {box_flag}"
            file.write_text(f"imagesource:GoogleEarth\ngsd:null\n{line}\n")
        elif format == "nwpu":
            file.write_text(f"({x1:3},{y1:3}),({x2},{y2}),{label + 1} \n\n")
        elif format == "voc":
            coordinates = zip(("xmin", "ymin", "xmax", "ymax"), (x1, y1, x2, y2), strict=True)
            box = "".join(f"<{key}>{value}</{key}>" for key, value in coordinates)
            file.with_suffix(".XML").write_text(
                f"<annotation><object><name>{class_names[label]}</name><difficult>{box_flag}</difficult>"
                f"<bndbox>{box}</bndbox></object></annotation>"
            )
        coco["images"].append(
            {"id": name, "file_name": f"C:\\x\\{name}.png", "width": COLUMNS, "height": ROWS}
        )
        entry = {"image_id": name, "category_id": 7 - label, "iscrowd": box_flag}
        coco["annotations"].append({**entry, "bbox": [x1, y1, x2 - x1, y2 - y1]})
    get_north_path(task_file, "all.json").write_text(json.dumps(coco), "utf-8-sig")
    format_options = {"coco": {"labels": "all.json"}, "nwpu": {"classes": {"red": 1, "green": 2}}}
    return update_north_domain(task_file, format=format, **format_options.get(format, {}))


@pytest.mark.parametrize("format", ["coco", "voc", "dota", "nwpu"])
def test_boxes_are_equal_in_all_formats(format, detection_task_file):
    baseline = open_domain_store(detection_task_file)
    assert_stores_equal(open_domain_store(convert_labels(detection_task_file, format)), baseline)
    assert (
        open_domain_store(detection_task_file).samples.fingerprint == baseline.samples.fingerprint
    )


@pytest.mark.parametrize(
    ("format", "flag"), [("coco", CROWD), ("voc", DIFFICULT), ("dota", DIFFICULT)]
)
def test_difficult_and_crowd_flags_are_preserved(format, flag, detection_task_file):
    store = open_domain_store(convert_labels(detection_task_file, format, 1))
    assert [rows[0, 5] for rows in store.labels[2:4]] == [0, flag]


def test_bom_crlf_and_tabs_in_label_files_do_not_change_store_key(detection_task_file):
    baseline = open_domain_store(detection_task_file)
    for file in get_north_path(detection_task_file, "labels").iterdir():
        file.write_text(
            f"\n{file.read_text().replace(' ', chr(9))} \n", "utf-8-sig", newline="\r\n"
        )
    get_north_path(detection_task_file, "labels/classes.txt").write_text("red\ngreen\n")
    assert open_domain_store(detection_task_file).key == baseline.key


@pytest.mark.parametrize(
    ("line", "message", "options", "expected_boxes"),
    [
        (
            "0 0.95 0.5 0.3 0.2",
            "outside its image of 48 x 40",
            {"bad_boxes": "clip"},
            [[38.4, 16, 48, 24]],
        ),
        ("0 0.5 0.5 0 0.2", "is empty", {"bad_boxes": "clip"}, []),
        ("5 0.5 0.5 0.2 0.2", "the class '5', which is outside", {"others": "ignore"}, []),
        ("5 0.5 0.5 0.2 0.2", "the class '5', which is outside", {"ignore": [5]}, []),
        ("0 0,5 0,5 0,2 0,2", "not in the yolo format", None, None),
        ("0 0.5 0.5 0.2", "not in the yolo format", None, None),
        ("0 nan 0.5 0.2 0.2", "the box", None, None),
    ],
)
def test_invalid_box_raises_with_line_number_unless_an_option_handles_it(
    line, message, options, expected_boxes, detection_task_file
):
    get_north_path(detection_task_file, "labels/3.txt").write_text(f"\n{line}\n")
    with pytest.raises(GeoshiftError, match=rf"3\.txt, line 2.*{message}"):
        open_domain_store(detection_task_file)
    if options:
        store = open_domain_store(update_north_domain(detection_task_file, **options))
        assert store.labels[3][:, :4].round(3).tolist() == expected_boxes


def test_missing_label_file_is_empty_only_if_declared(detection_task_file):
    get_north_path(detection_task_file, "labels/3.txt").unlink()
    with pytest.raises(GeoshiftError, match=r"3\.png has no partner"):
        open_domain_store(detection_task_file)
    store = open_domain_store(update_north_domain(detection_task_file, missing_labels="empty"))
    assert len(store.labels[3]) == 0
    store = open_domain_store(update_north_domain(detection_task_file, empty_images="drop"))
    assert "3" not in store.samples.names


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (
            lambda task_file: get_north_path(task_file, "images/3.png").unlink(),
            r"lists the image 'C:/x/3\.png', which is missing",
        ),
        (make_file_editor("images", lambda array: array[:, 1:]), "drawn on another copy"),
        (
            lambda task_file: save_raster(
                get_north_path(task_file, "images/new.png"), COLORS[None]
            ),
            r"new\.png is not listed",
        ),
        (
            lambda task_file: get_north_path(task_file, "all.json").write_text("[" * 100_000),
            "not in the coco format",
        ),
    ],
)
def test_coco_file_must_match_its_images(corrupt, message, detection_task_file):
    corrupt(convert_labels(detection_task_file, "coco"))
    with pytest.raises(GeoshiftError, match=message):
        open_domain_store(detection_task_file)


def test_boxes_are_scaled_by_zoom(detection_task_file):
    baseline = open_domain_store(detection_task_file)
    zoomed_store = open_domain_store(
        synthetic_tasks.edit_yaml(detection_task_file, lambda content: content.update(zoom=0.5))
    )
    np.testing.assert_allclose(zoomed_store.labels[0][:, :4], baseline.labels[0][:, :4] / 2)
    assert zoomed_store.scenes[0].shape == (20, 24, 3)
