"""The workflows never expose a secret or a writable token to a pull request's code."""

import os
import shutil
import subprocess

import pytest
import yaml
from published_results import ROOT

WORKFLOW_FILES = sorted((ROOT / ".github" / "workflows").glob("*.yml"))
HEAD_SHA = "${{ github.event.pull_request.head.sha }}"


def load_job(workflow_name, job_name):
    file = ROOT / ".github" / "workflows" / f"{workflow_name}.yml"
    return yaml.safe_load(file.read_text())["jobs"][job_name]


@pytest.mark.parametrize("file", WORKFLOW_FILES, ids=lambda file: file.stem)
def test_only_a_push_can_write(file):
    workflow = yaml.safe_load(file.read_text())
    assert workflow["permissions"] == {"contents": "read"}
    assert "secrets." not in file.read_text()
    runs_on_forks = "pull_request" in str(workflow[True])  # YAML reads the key `on` as true
    for job in workflow["jobs"].values():
        assert not (runs_on_forks and "permissions" in job)
        for step in job["steps"]:
            assert "${{" not in step.get("run", "")
            if step.get("uses", "").startswith("actions/checkout"):
                assert step["with"]["persist-credentials"] is False


def test_checker_is_installed_from_the_base_before_the_submission_checkout():
    base_step, *_, install_step, submission_step, check_step = load_job("submission", "check")[
        "steps"
    ]
    assert "ref" not in base_step["with"]
    assert (
        install_step["working-directory"]
        == base_step["with"]["path"]
        != submission_step["with"]["path"]
    )
    assert "working-directory" not in check_step


def test_only_the_submission_checkout_accepts_a_fork_commit():
    """Since 4.4.0, actions/checkout rejects one under `pull_request_target` by default."""
    *earlier_steps, submission_step, _ = load_job("submission", "check")["steps"]
    assert submission_step["with"]["ref"] == HEAD_SHA
    assert submission_step["with"].get("allow-unsafe-pr-checkout") is True
    assert not any("allow-unsafe-pr-checkout" in step.get("with", {}) for step in earlier_steps)


def test_the_checker_receives_the_head_commit():
    check_step = load_job("submission", "check")["steps"][-1]
    assert check_step["env"]["HEAD_SHA"] == HEAD_SHA
    assert '--head "$HEAD_SHA"' in check_step["run"]


def test_ci_installs_cpu_torch_before_the_tests():
    *_, install_step, test_step = load_job("ci", "test")["steps"]
    assert "/whl/cpu torch torchvision" in install_step["run"]
    assert test_step["run"] == ".ci/run"


def test_actionlint_passes():
    if not shutil.which("actionlint"):
        report_missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        report_missing("actionlint is not on the PATH. .ci/install-actionlint installs it.")
    process = subprocess.run(["actionlint", *WORKFLOW_FILES], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, "")
