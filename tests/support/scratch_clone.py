"""A temporary git clone of the source without results, whose commands run in subprocesses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = "tasks", "methods", "benchmark", "leaderboard"


class ScratchClone:
    """A copy of the source in `directory`, committed to main, with a branch checked out."""

    def __init__(self, directory):
        self.root = directory / "clone"
        ignore_patterns = shutil.ignore_patterns("__pycache__", "results", "releases", "*.egg-info")
        for name in *PACKAGES, "src", "tests":
            shutil.copytree(ROOT / name, self.root / name, ignore=ignore_patterns)
        for name in "pyproject.toml", ".gitignore":
            shutil.copy(ROOT / name, self.root)
        self.environment = os.environ | {"PYTHONPATH": str(self.root / "src")}
        self.run_git("init", "--initial-branch=main")
        self.commit_all()
        self.run_git("switch", "--create", "my-idea")

    def run_git(self, *arguments):
        settings = "user.name=test", "user.email=test@localhost", "commit.gpgsign=0"
        command = [
            "git",
            *(argument for setting in settings for argument in ("-c", setting)),
            *arguments,
        ]
        return subprocess.check_output(command, cwd=self.root, text=True).strip()

    def commit_all(self):
        self.run_git("add", "--all")
        self.run_git("commit", "--allow-empty", "--message=test")

    def run_module(self, command, exit_code=0):
        """Run `python -m command`, and assert that it exits with `exit_code`.

        Returns:
            The stdout of the process, or its stderr if `exit_code` is not 0.
        """
        arguments = [sys.executable, "-m", *command.split()]
        process = subprocess.run(
            arguments, cwd=self.root, env=self.environment, capture_output=True, text=True
        )
        assert process.returncode == exit_code, process.stdout + process.stderr
        return process.stderr if exit_code else process.stdout

    def replace_text(self, path, old_text, new_text):
        text = (self.root / path).read_text()
        assert text.count(old_text) == 1
        (self.root / path).write_text(text.replace(old_text, new_text))
