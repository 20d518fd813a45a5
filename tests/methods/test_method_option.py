"""The test cases that `pytest --method NAME` selects."""

import subprocess
import sys

import pytest
from published_results import ROOT

pytestmark = pytest.mark.system


def collect_tests(method_name):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "--method", method_name]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_an_unknown_method_is_a_usage_error():
    result = collect_tests("dannn")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "Did you mean 'dann'" in result.stderr


@pytest.mark.parametrize(
    ("method_name", "expected_tests"),
    [
        ("auto", ["change_only_with_a_revision[all]", "test_auto.py::"]),
        ("dacs", ["ignore_target_labels[change-all]", "uninterrupted_run[segmentation-dacs]"]),
        ("osbp", ["blind_to_target_labels[open]", "in_other_settings[osbp]"]),
        ("ssma", ["read_no_label_outside_the_training_split[a few target labels]"]),
    ],
)
def test_a_method_selects_its_golden_tests(method_name, expected_tests):
    result = collect_tests(method_name)
    assert result.returncode == pytest.ExitCode.OK, result.stdout + result.stderr
    for expected in f"test_card_is_complete[{method_name}]", *expected_tests:
        assert expected in result.stdout
    assert "dann" not in result.stdout
