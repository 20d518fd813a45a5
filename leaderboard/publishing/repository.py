"""Access the published results in a clone of the repository, without executing its code."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from geoshift.leaderboard.json_io import load_versioned_json, read_normalized_bytes
from geoshift.leaderboard.publishing.submission import (
    Rerun,
    Retraction,
    Submission,
    compute_checksum,
    serialize_model,
    summarize_reruns,
)
from geoshift.leaderboard.ranking.entry import Entry, EntryMetadata
from geoshift.tasks.core.errors import GeoshiftError, make_unknown_name_error
from geoshift.tasks.core.schema import Schema

RESULTS_PATH, RELEASES_PATH = "leaderboard/results", "leaderboard/releases"
RESTORE_HINT = "Results are append-only: restore the file, or write it with `geoshift leaderboard`."
_RESULT_PATH_PATTERN = re.compile(
    r"(?P<entry>(?P<board>(?P<task>[a-z0-9-]+)-v\d+/[a-z0-9-]+)/[a-z0-9-]+-r\d+-[0-9a-f]{10})"
    r"(\.(?P<file_type>rerun|retraction)-[0-9a-f]{10})?\.json"
)


@dataclass
class EntryFiles:
    """The paths of one published entry, and of its reruns and retractions."""

    id: str  # the path relative to the results directory, without the suffix
    file: Path
    reruns: list[Path]
    retractions: list[Path]

    def read_entry(self) -> tuple[Submission, Entry]:
        """Load and verify the files, and return the stored submission and its entry."""
        if not self.file.exists():
            raise GeoshiftError(
                f"{self.file} is missing, but its rerun or retraction exists. {RESTORE_HINT}"
            )
        submission = load_verified_file(Submission, self.file)
        if self.id.rpartition("-")[0] != get_entry_stem(submission):
            raise GeoshiftError(
                f"{self.file} belongs at {get_entry_stem(submission)}. {RESTORE_HINT}"
            )
        reruns = [load_verified_file(Rerun, file) for file in self.reruns]
        evidence, tolerance = summarize_reruns(reruns, submission.to_entry(EntryMetadata()))
        reasons = "; ".join(
            load_verified_file(Retraction, file).reason for file in self.retractions
        )
        metadata = EntryMetadata(
            id=self.id,
            evidence=evidence,
            author=submission.author,
            notes=submission.notes,
            retracted=reasons,
            tolerance=tolerance,
        )
        return submission, submission.to_entry(metadata)


class Checkout:
    """A directory that holds the published results.

    Args:
        root: A clone of the repository. By default, the directory that geoshift is installed from.
        read_only: Whether the default `root` may be an installed package, which holds the results
            of its build date in the same layout as a clone.
    """

    def __init__(self, root: str | Path | None = None, read_only: bool = False) -> None:
        self.root = Path(__file__).resolve().parents[2] if root is None else Path(root)
        is_clone = all((self.root / part).exists() for part in ("pyproject.toml", "leaderboard"))
        if not (is_clone or (read_only and root is None)):
            raise GeoshiftError(
                f"{self.root} is no clone of geoshift, which is where results are published. Pass "
                "one with --checkout."
            )
        self.results, self.releases = self.root / RESULTS_PATH, self.root / RELEASES_PATH

    def list_files(self, directory: Path) -> list[Path]:
        """Return the files under `directory`, except those with hidden names.

        Symbolic links are rejected, because one in a pull request could point to any file on the
        machine that checks it.
        """
        paths = sorted(path for path in directory.rglob("*") if not path.name.startswith("."))
        for path in [directory.parent, directory, *paths]:
            if path.is_symlink():
                raise GeoshiftError(f"{path} is a link. Put the file itself there.")
        return [path for path in paths if path.is_file()]

    @cached_property
    def boards(self) -> dict[str, list[EntryFiles]]:
        """The files of each entry, by board directory (`TASK-vVERSION/TRACK`)."""
        entries: dict[str, EntryFiles] = {}
        boards: dict[str, list[EntryFiles]] = {}
        for file in self.list_files(self.results):
            if not (
                match := _RESULT_PATH_PATTERN.fullmatch(file.relative_to(self.results).as_posix())
            ):
                raise GeoshiftError(
                    f"{file} is no file that `geoshift leaderboard` writes. Remove it."
                )
            if (name := match["entry"]) not in entries:
                entries[name] = EntryFiles(name, self.results / f"{name}.json", [], [])
                boards.setdefault(match["board"], []).append(entries[name])
            if match["file_type"] == "rerun":
                entries[name].reruns.append(file)
            elif match["file_type"] == "retraction":
                entries[name].retractions.append(file)
        return boards

    def find_entry(self, name: str | Path) -> EntryFiles:
        """Return the entry whose id, file path or file name is `name`."""
        entries_by_id = {files.id: files for board in self.boards.values() for files in board}
        requested_path = f"/{Path(name).as_posix().removesuffix('.json')}"
        for entry_id, files in entries_by_id.items():
            if f"/{entry_id}".endswith(requested_path) or requested_path.endswith(f"/{entry_id}"):
                return files
        raise make_unknown_name_error("entry", str(name), list(entries_by_id)[:1000])

    def add_file(self, stem: Path, model: Schema) -> Path:
        """Write `model` atomically to `STEM-CHECKSUM.json`, and return that path."""
        content = serialize_model(model)
        file = stem.with_name(f"{stem.name}-{compute_checksum(content)}.json")
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary_file = file.with_name(f".{file.name}")
        temporary_file.write_bytes(content)
        self.__dict__.pop("boards", None)  # invalidate the cached property
        return temporary_file.replace(file)

    def list_changed_files(self, base: str | None) -> tuple[set[Path], set[Path]]:
        """Return the published files that are new since `base`, and those edited or removed.

        By default, `base` is the commit where this branch diverged from main. Both sets are empty
        if `base` is None and the checkout is not a git repository.
        """
        if base is None and not (self.root / ".git").exists():
            return set(), set()
        for name in [base] if base else ["origin/HEAD", "origin/main", "main", "HEAD"]:
            if merge_base := self._read_git_fields("merge-base", "--end-of-options", name, "HEAD"):
                break
        else:
            raise GeoshiftError(f"git knows no '{base or 'HEAD'}' in {self.root}. Correct --base.")
        paths = merge_base[0].strip(), "--", RESULTS_PATH, RELEASES_PATH
        base_files = {
            self.root / name
            for name in self._read_git_fields("ls-tree", "-rz", "--name-only", *paths)
        }
        changed_names = self._read_git_fields(
            "diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", *paths
        )
        current_files = {*self.list_files(self.results), *self.list_files(self.releases)}
        return current_files - base_files, base_files & {self.root / name for name in changed_names}

    def resolve_commit(self, revision: str) -> str:
        """Return the full hash of the commit that `revision` refers to."""
        arguments = "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
        is_clone = (self.root / ".git").exists()
        if not (is_clone and (commit := self.run_git(*arguments, check=False).decode().strip())):
            raise GeoshiftError(
                f"git knows no commit '{revision}' in {self.root}. Results are published from a "
                "git clone, with their code committed."
            )
        return commit

    def run_git(self, *arguments: str, check: bool = True) -> bytes:
        """Run git in the checkout and return its stdout. With `check`, raise if it fails."""
        process = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True)
        if process.returncode and check:
            message = " ".join(process.stderr.decode(errors="replace").split())
            raise GeoshiftError(f"git fails in {self.root}: {message}")
        return process.stdout

    def _read_git_fields(self, *arguments: str) -> list[str]:
        """Run git and split its output at NUL characters. Only `merge-base` may fail."""
        output = self.run_git(*arguments, check=arguments[0] != "merge-base")
        return [name for name in os.fsdecode(output).split("\0") if name]


def get_entry_stem(submission: Submission) -> str:
    """Return the path of `submission` in the results directory, without checksum and suffix."""
    board, method = submission.board, submission.method
    return f"{board.task}-v{board.version}/{board.track}/{method.name}-r{method.revision}"


def load_verified_file[Model: Schema](model: type[Model], file: Path) -> Model:
    """Load `file` as `model`, and verify the checksum in its name."""
    content = read_normalized_bytes(file)
    instance = load_versioned_json(model, file, "format", RESTORE_HINT, content)
    if not file.stem.endswith(f"-{compute_checksum(content)}"):
        raise GeoshiftError(f"{file} was edited after it was written. {RESTORE_HINT}")
    return instance
