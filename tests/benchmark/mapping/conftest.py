"""Fixtures for the mapping tests."""

import pytest
import scene_fixtures

from geoshift.benchmark.mapping.diagnostics import report
from geoshift.benchmark.mapping.models import distillation
from geoshift.benchmark.visualization import figures


@pytest.fixture(autouse=True)
def _short_distillation(monkeypatch, request):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(distillation, "DISTILLATION_STEPS", 120)


@pytest.fixture
def _skip_figures(monkeypatch):
    """Replace figure rendering, which dominates the time of a small run."""
    monkeypatch.setattr(report, "plot_panels", lambda text, *_, **__: figures.Picture(text, b"png"))


@pytest.fixture
def scene_files(tmp_path):
    return scene_fixtures.write_scene_files(tmp_path)
