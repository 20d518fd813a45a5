"""The `--method` option, and the fixtures that all tests can use."""

import importlib
import os
import sys
from pathlib import Path

import huggingface_hub.constants
import method_matrix
import numpy as np
import pytest
import synthetic_tasks
import torch
from threadpoolctl import threadpool_limits

from geoshift.methods.registry import load_method
from geoshift.tasks.core.errors import GeoshiftError

# The Hugging Face client overflows on a timeout of over 24 days, which a slow mirror may have set.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 86_400:
    huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT = 86_400
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"  # for subprocesses
torch.cuda.is_available()  # the driver reads CUDA_VISIBLE_DEVICES once, before a test can clear it


def pytest_addoption(parser):
    parser.addoption(
        "--method", metavar="NAME", help="run only this method's contract tests and its test file"
    )


def pytest_configure(config):
    synthetic_tasks.selected_method = config.getoption("method")
    if synthetic_tasks.selected_method is not None:
        try:
            load_method(synthetic_tasks.selected_method)
        except GeoshiftError as error:
            raise pytest.UsageError(f"--method: {error}") from error


def is_selected(item, method_name):
    """Return whether `--method method_name` selects the test case `item`.

    The keyword arguments of a `contract` marker count as parameters of the test case.
    """
    if item.path.full_match(f"**/tests/methods/**/test_{method_name.replace('-', '_')}.py"):
        return True
    marker = item.get_closest_marker("contract")
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return marker is not None and method_matrix.applies_to_method(
        method_name, marker.kwargs | parameters
    )


def pytest_collection_modifyitems(config, items):
    if method_name := synthetic_tasks.selected_method:
        deselected = [item for item in items if not is_selected(item, method_name)]
        config.hook.pytest_deselected(items=deselected)
        items[:] = [item for item in items if is_selected(item, method_name)]


@pytest.fixture(autouse=True)
def _isolated_environment(tmp_path, monkeypatch, request):
    """Use an empty cache and float32, and hide the GPUs unless the test is marked `gpu`."""
    monkeypatch.setenv("GEOSHIFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GEOSHIFT_PRECISION", "fp32")
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # for subprocesses


@pytest.fixture
def _single_thread(monkeypatch):
    """Use one thread, like each of several workers, so that their results are bit-identical."""
    thread_count = torch.get_num_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(thread_count)


@pytest.fixture
def event_log(tmp_path, monkeypatch):
    """Return a function that reads the lines that `fault_injection` logs, from any process."""
    monkeypatch.setenv("GEOSHIFT_TEST_EVENT_LOG", str(file := tmp_path / "events.log"))
    monkeypatch.setenv("PYTHONPATH", str(Path(synthetic_tasks.__file__).parent), prepend=os.pathsep)
    file.touch()
    return lambda: file.read_text().splitlines()


@pytest.fixture
def import_source(tmp_path, monkeypatch):
    """Write a user's module, and import or reload it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def import_source(name, source):
        names.add(name)
        (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        sys.modules.pop(name, None)
        return importlib.import_module(name)

    yield import_source
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def real_data():
    """Return the directory of the real data extracts, or skip the test."""
    root = Path(os.environ.get("GEOSHIFT_DATA", "unset"))
    if not (root / "aid").is_dir():
        pytest.skip("GEOSHIFT_DATA does not point at the real extracts")
    return root


@pytest.fixture(params=range(3))
def rng(request):
    """Run the test with three seeds, for both numpy and torch."""
    torch.manual_seed(request.param)
    return np.random.default_rng(request.param)


@pytest.fixture
def scenes(tmp_path):
    """Return the task file of a synthetic scene classification task."""
    return synthetic_tasks.write_scenes(tmp_path / "scenes")


@pytest.fixture
def cubes(tmp_path):
    """Return the task file of a synthetic hyperspectral classification task."""
    return synthetic_tasks.write_cubes(tmp_path / "cubes")


@pytest.fixture(scope="session")
def session_browser(tmp_path_factory):
    from chromium import Browser  # imported here so that the other tests do not need selenium

    browser = Browser(tmp_path_factory.mktemp("downloads"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(session_browser):
    session_browser.emulate_device()
    return session_browser
