"""Tests of `data fetch`, against a local HTTP server, and of `data check`."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import dense_tasks
import numpy as np
import pytest
import synthetic_tasks
from PIL import Image

import geoshift
from geoshift import GeoshiftError


@pytest.fixture
def server_url(tmp_path, monkeypatch):
    """The URL of a loopback HTTP server that serves `tmp_path / "server"`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "server").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def publish_north_domain(task, server_url, archive_format="zip", **overrides):
    """Replace the files of the domain `north` by an archive on the server, and return its path."""
    north_directory = task.parent / "north"
    archive = Path(
        shutil.make_archive(task.parents[1] / "server" / "north", archive_format, north_directory)
    )
    shutil.rmtree(north_directory)
    checksum = f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}"
    download = {"url": f"{server_url}/{archive.name}", "checksum": checksum, "file": archive.name}
    dense_tasks.update_north_domain(task, downloads=[download | overrides])
    return archive


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_fetch_downloads_and_extracts_once(archive_format, scenes, server_url):
    archive = publish_north_domain(scenes, server_url, archive_format)
    assert list(geoshift.missing_data(scenes)) == ["north"]
    geoshift.fetch_data(scenes)
    assert len(list((scenes.parent / "north").rglob("*.png"))) == 36
    archive.unlink()
    geoshift.fetch_data(scenes)
    assert geoshift.missing_data(scenes) == {}


@pytest.mark.parametrize(
    ("field", "message"),
    [("checksum", "does not match its checksum"), ("url", "cannot be downloaded")],
)
def test_failed_download_leaves_no_file(field, message, scenes, server_url):
    invalid_values = {"checksum": f"md5:{'0' * 32}", "url": f"{server_url}/gone.zip"}
    publish_north_domain(scenes, server_url, **{field: invalid_values[field]})
    with pytest.raises(GeoshiftError, match=message):
        geoshift.fetch_data(scenes)
    assert list((scenes.parent / "north").iterdir()) == []


@pytest.mark.parametrize("name", ["north.zip", "crop/crop0.png"])
def test_fetch_does_not_overwrite_existing_files(name, scenes, server_url):
    publish_north_domain(scenes, server_url)
    (existing_file := scenes.parent / "north" / name).parent.mkdir(parents=True)
    existing_file.write_text("user content")
    if name == "north.zip":
        with pytest.raises(GeoshiftError, match="Move it away"):
            geoshift.fetch_data(scenes)
    else:
        geoshift.fetch_data(scenes)
    assert existing_file.read_text() == "user content"


def test_fetch_reports_manual_download_instructions(tmp_path):
    with pytest.raises(GeoshiftError, match=r"17-degrees belongs in .*mstar\. Register at https"):
        geoshift.fetch_data("mstar", tmp_path)


def test_check_reports_sample_class_and_band_statistics(tmp_path):
    task = dense_tasks.write_dense_task(tmp_path / "task", "segmentation", with_nodata=True)
    report = geoshift.check_data(task, sheet=tmp_path / "sheet.png")
    table = {row[0]: row[1:] for row in report.classes}
    assert table["samples"] == ["5", "2", "3"] * 2
    pixel_count = dense_tasks.ROWS * dense_tasks.COLUMNS - 5 * 9
    assert table["labelled pixels"][0] == f"{5 * pixel_count:,}"
    assert set(table["ground %"]) == {f"{100 - 100 * dense_tasks.SQUARE_SIZE**2 / pixel_count:.1f}"}
    assert [row[1] for row in report.bands[1:4]] == ["red", "green", "blue"]
    assert "north: 2.3% of sampled pixels are no-data" in report.notes
    assert report.problems == []
    assert (np.asarray(Image.open(tmp_path / "sheet.png")) == (255, 0, 255)).all(-1).any()


def test_check_detects_duplicate_image_across_splits(scenes):
    north_directory = scenes.parent / "north"
    shutil.copy(north_directory / "crop" / "crop1.png", north_directory / "crop" / "crop2.png")
    dense_tasks.update_north_domain(
        scenes, group=r"\w+\d+", splits={"dev": ["*1.png"], "test": ["*2.png"]}
    )
    [problem] = geoshift.check_data(scenes).problems
    assert "crop1.png (north, dev)" in problem
    assert "crop2.png (north, test)" in problem


def test_check_detects_class_missing_from_train_split(scenes):
    synthetic_tasks.edit_yaml(
        scenes, lambda task: task["domains"]["north"].update(splits={"test": ["water/*"]})
    )
    assert geoshift.check_data(scenes).problems == ["the train split of 'north' has no ['water']"]
