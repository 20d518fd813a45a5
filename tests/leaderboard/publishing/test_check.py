"""The check rejects each kind of invalid result and states the fix. Results are synthetic."""

import shutil
from datetime import date

import pytest
from published_results import (
    ROOT,
    commit_all,
    create_empty_checkout,
    forge_file,
    get_code_fields,
    make_board_records,
    publish_records,
    run_git,
)

import geoshift
from geoshift import GeoshiftError
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.leaderboard.publishing.submission import Rerun
from geoshift.leaderboard.publishing.submit import submit_entries


@pytest.fixture
def root(tmp_path):
    """A checkout with source-only and dann published on main, and a branch checked out."""
    root = create_empty_checkout(tmp_path / "clone")
    publish_records(
        root, [*make_board_records("source-only", 50, 40), *make_board_records("dann", 60, 50)]
    )
    commit_all(root)
    run_git(root, "switch", "--create", "mine")
    return root


@pytest.fixture
def new_file(root):
    """The file of a valid, uncommitted entry of mcc."""
    [file] = publish_records(root, make_board_records("mcc", 80, 70))
    return file


def get_problem_text(root, **options):
    return "\n".join(geoshift.check_results(checkout=root, **options).problems)


def find_published_file(root, method="dann"):
    return next(root.rglob(f"{method}-r1-??????????.json"))


def load_rows(root, **options):
    return geoshift.load_tables(checkout=root, **options)[0].rows


def test_valid_entry_passes_and_reports_rank_changes(root, new_file):
    commit_all(root)
    report = geoshift.check_results(checkout=root)
    assert (report.problems, report.run_count) == ([], 18)
    assert "| mstar-small-v1.frozen | mcc | 75.0 | new | 1 |" in report.to_markdown()
    assert "| dann | 55.0 | 1 | 2 |" in report.to_markdown()
    assert len(new_file.read_text().splitlines()) < 25


def make_run_updater(**changes):
    return lambda entry: [run.update(changes) for run in entry["runs"]]


def drop_misclassified_samples(entry):
    for run in entry["runs"]:
        statistics = run["statistics"]
        statistics.update(
            {key: statistics[key][:60] for key in ("group", "truth", "predicted", "count")}
        )
        run["score"] = 100.0


def replace_seed(entry):
    entry["board"]["seeds"] = [0, 1, 7]
    for run in entry["runs"]:
        run["seed"] = 7 if run["seed"] == 2 else run["seed"]


def mix_precisions(entry):
    entry["environments"].append(entry["environments"][0] | {"precision": "bf16"})
    entry["runs"][0]["environment"] = 1


INVALID_EDITS = {
    "direction": (
        lambda entry: entry.update(runs=entry["runs"][:3]),
        "lacks 15-degrees->17-degrees. Run every",
    ),
    "seed": (lambda entry: entry["runs"].pop(), "lacks 15-degrees->17-degrees seed 2. Run every"),
    "another seed": (replace_seed, "its `seeds` is not the task's"),
    "a seed twice": (lambda entry: entry["runs"][1].update(seed=0), "a run is listed twice"),
    "score": (lambda entry: entry["runs"][0].update(score=99), "but the statistics give 80"),
    "task hash": (
        lambda entry: entry["board"].update(hash="f" * 16),
        "with the task file unchanged",
    ),
    "fingerprint": (lambda entry: entry["board"].update(data="f" * 16), "data fingerprint is ffff"),
    "off-protocol": (
        make_run_updater(track_changes={"iterations": 9}),
        "off-protocol (track.iterations)",
    ),
    "dev": (make_run_updater(split="dev"), "Run it with `--split test`"),
    "options": (
        lambda entry: entry["runs"][4].update(options={"weight": 2}),
        "options differ between",
    ),
    "search": (
        lambda entry: entry["runs"][4].update(options={"search": {"trials": 9}}),
        "options differ",
    ),
    "sample counts": (drop_misclassified_samples, "sample counts on 15-degrees do not match"),
    "fidelity": (lambda entry: entry["method"].update(fidelity="checked"), "is not as in methods/"),
    "path": (
        lambda entry: entry["method"].update(name="../../x"),
        "method.name: String should match",
    ),
    "name": (
        lambda entry: entry["method"].update(name="cbst"),
        "belongs at mstar-small-v1/frozen/cbst",
    ),
    "default": (
        lambda entry: [
            section["options"].update(weight=7) for section in (entry["method"], *entry["runs"])
        ],
        "it ran with weight=7 as the default, and the default in methods/adversarial/mcc.py is 1",
    ),
    "method code": (
        lambda entry: entry["method"].update(code="f" * 16),
        "other code than methods/adv",
    ),
    "no code": (lambda entry: entry["method"].pop("code"), "did not record its code"),
    "harness": (
        lambda entry: entry["environments"][0].update(harness="f" * 16),
        "other code in benchm",
    ),
    "dirty": (
        lambda entry: entry["environments"][0].update(commit="0" * 40 + "-dirty"),
        "its commit is",
    ),
    "baseline": (
        lambda entry: entry["environments"][0].update(hardware="x"),
        "no source-only from its",
    ),
    "mixed precision": (mix_precisions, "its runs come from several environments"),
    "format": (lambda entry: entry.update(format=99), "Upgrade geoshift"),
    "huge count": (
        lambda entry: entry["runs"][0]["statistics"].update(count=[10**30] * 100),
        "less than",
    ),
}


@pytest.mark.parametrize("case", INVALID_EDITS)
def test_invalid_edit_is_rejected(case, root, new_file):
    edit, message = INVALID_EDITS[case]
    forge_file(new_file, edit)
    assert message in get_problem_text(root)


def test_method_without_code_is_rejected(root, new_file):
    (root / "methods" / "adversarial" / "mcc.py").unlink()
    assert "'mcc' has no code. Add methods/FAMILY/mcc.py" in get_problem_text(root)


def test_undeclared_use_of_target_labels_is_rejected(root, new_file):
    file = root / "methods" / "adversarial" / "mcc.py"
    file.write_text(file.read_text().replace("Need.PROBABILITIES", "Need.TARGET_LABELS"))
    assert "label use is not as in" in get_problem_text(root)


def test_the_checked_code_is_not_run_and_its_task_files_are_not_used(root, new_file):
    file = root / "methods" / "adversarial" / "dann.py"
    file.write_text(f"raise SystemExit\n{file.read_text()}")
    (root / "tasks" / "files" / "mstar-small.yaml").write_text("not: a task")
    assert get_problem_text(root) == ""
    file = file.with_name("mcc.py")
    file.write_text(f"raise SystemExit\n{file.read_text()}")
    assert "it ran with other code than methods/adversarial/mcc.py" in get_problem_text(root)


@pytest.mark.parametrize("modification", ["edit", "forge", "remove"])
@pytest.mark.parametrize("committed", [False, True])
def test_published_result_cannot_change(modification, committed, root):
    file = find_published_file(root)
    if modification == "edit":
        file.write_text(file.read_text().replace('"notes": ""', '"notes": "mine"'))
    elif modification == "forge":
        forge_file(file, lambda entry: entry.update(notes="mine"))
    else:
        file.unlink()
    if committed:
        commit_all(root)
    assert f"{file} was edited or removed. Results are append-only" in get_problem_text(root)


def test_checksum_detects_edits_and_ignores_windows_line_endings(root):
    shutil.rmtree(root / ".git")
    find_published_file(root).write_bytes(
        b"\xef\xbb\xbf" + find_published_file(root).read_bytes().replace(b"\n", b"\r\n")
    )
    assert get_problem_text(root) == ""
    find_published_file(root).write_bytes(
        find_published_file(root).read_bytes().replace(b'"notes": ""', b'"notes": "x"')
    )
    assert "was edited after it was written" in get_problem_text(root)


def test_second_entry_of_a_revision_is_rejected(root):
    forge_file(
        shutil.copy(
            find_published_file(root), find_published_file(root).with_stem(f"dann-r1-{'0' * 10}")
        ),
        lambda entry: None,
    )
    assert "Raise the revision, or retract that" in get_problem_text(root)


def test_new_baseline_cannot_change_the_fingerprint(root):
    baseline_file = find_published_file(root, "source-only")
    copied_file = shutil.copy(baseline_file, baseline_file.with_stem(f"source-only-r1-{'0' * 10}"))
    copied_file = forge_file(
        copied_file,
        lambda entry: [entry.update(date="1999-01-01"), entry["board"].update(data="f" * 16)],
    )
    assert all(
        line.partition(":")[0].endswith(copied_file.stem)
        for line in get_problem_text(root).splitlines()
    )
    assert "data fingerprint is ffff" in get_problem_text(root)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[" * 1_000_000, "recursion limit"),
        (b" " * 50_000_001, "over the limit"),
        (b"", "damaged"),
    ],
    ids=["deep", "large", "empty"],
)
def test_unreadable_file_is_rejected(content, message, root, new_file):
    new_file.write_bytes(content)
    assert message in get_problem_text(root)


def test_symlinks_and_unexpected_files_are_rejected(root, new_file):
    (unexpected_file := new_file.with_name("<img src=x>[a](b).json")).touch()
    assert (
        r"\<img src=x>[a\](b).json is no file"
        in geoshift.check_results(checkout=root).to_markdown()
    )
    unexpected_file.unlink()
    new_file.symlink_to(new_file.rename(root / "elsewhere"))
    assert "is a link" in get_problem_text(root)


@pytest.mark.parametrize(
    ("make_records", "message"),
    [
        (lambda: make_board_records("mcc", 80)[:5], "lacks 15-degrees->17-degrees seed 2"),
        (lambda: make_board_records("mcc", 80, sample_count=90), "sample counts"),
        (lambda: make_board_records("mcc", 80, track="finetune"), "the board has no source-only"),
        (
            lambda: make_board_records("mcc", 80, method={"revision": 2}),
            "its revision is not that of",
        ),
        (
            lambda: make_tuned_records(1)[:3] + make_tuned_records(2)[3:],
            "options differ between directions",
        ),
        (
            lambda: make_tuned_records(1) + make_tuned_records(2),
            "2 sets of options were tried on the test split",
        ),
    ],
)
def test_submit_writes_nothing_that_check_would_reject(make_records, message, root):
    written, _, refused = submit_entries(Checkout(root), make_records(), "", "")
    assert (written, message in refused[0]) == ([], True)


def make_tuned_records(weight):
    options = get_code_fields("mcc")["options"] | {"weight": weight}
    return make_board_records("mcc", 80, method={"options": options, "changed": ["weight"]})


def test_submit_skips_ineligible_runs_and_published_entries(root):
    ineligible_records = make_board_records("cbst", 80, split="dev") + make_board_records(
        "tent", 80, track_changes={"batch": 2}
    )
    result = submit_entries(
        Checkout(root), make_board_records("dann", 99) + ineligible_records, "", ""
    )
    assert result == ([], ["mstar-small-v1/frozen/dann-r1"], [])
    with pytest.raises(GeoshiftError, match="Every run is on dev or off-protocol"):
        submit_entries(Checkout(root), ineligible_records, "", "")


def test_a_retracted_entry_stays_with_its_reason_and_can_be_replaced(root):
    with pytest.raises(GeoshiftError, match="reason"):
        geoshift.retract(find_published_file(root), " ", root)
    geoshift.retract(find_published_file(root).name, "a broken driver", root)
    publish_records(root, make_board_records("dann", 55, 45))
    report = geoshift.check_results(checkout=root)
    assert report.problems == []
    assert "| 1 | none (retracted: a broken driver) |" in report.to_markdown()
    assert [(row.method, row.rank, row.score) for row in load_rows(root)] == [
        *[("dann", 1, 50), ("source-only", 2, 45), ("dann", None, 55)]
    ]


@pytest.mark.parametrize(("rerun_score", "evidence"), [(61.9, "rerun"), (57.9, "rerun differs")])
def test_a_rerun_is_shown_and_only_a_maintainer_adds_it(rerun_score, evidence, root):
    assert load_rows(root)[0].evidence == "self-reported"
    scores = {
        "17-degrees->15-degrees": [rerun_score] * 3,
        "15-degrees->17-degrees": [49.5, 50, 50.5],
    }
    rerun = Rerun(
        date=date.today(), environment=make_board_records("dann", 1)[0].environment, scores=scores
    )
    Checkout(root).add_file(find_published_file(root).with_suffix(".rerun"), rerun)
    row = next(row for row in load_rows(root) if row.method == "dann")
    assert (row.evidence, row.rank) == (evidence, 1 if evidence == "rerun" else None)
    assert get_problem_text(root) == ""
    assert "for a maintainer to add" in get_problem_text(root, outsider=True)


def test_a_release_is_frozen(root):
    original_tables = geoshift.load_tables(checkout=root)
    file = geoshift.release("1.0", root)
    publish_records(root, make_board_records("mcc", 80, 70))
    geoshift.retract(find_published_file(root), "a reason", root)
    assert geoshift.load_tables(release="1.0", checkout=root) == original_tables
    with pytest.raises(GeoshiftError, match=r"Release 1\.0 exists"):
        geoshift.release("1.0", root)
    file.write_text(file.read_text().replace('"rank":1', '"rank":3'))
    assert "was edited after it was written" in get_problem_text(root)


def test_a_release_needs_a_passing_check(root, new_file):
    forge_file(new_file, lambda entry: entry["runs"].pop())
    with pytest.raises(GeoshiftError, match="must pass first"):
        geoshift.release("1.0", root)


def test_unknown_base_is_rejected(root):
    assert "git knows no '--output=x'" in get_problem_text(root, base="--output=x")


def test_entries_from_before_a_secondary_metric_share_a_board_with_new_ones(root):
    run_git(root, "switch", "main")
    for method in "source-only", "dann":
        forge_file(find_published_file(root, method), lambda entry: entry["board"]["also"].pop())
    commit_all(root)
    run_git(root, "switch", "--force-create", "mine")
    [file] = publish_records(root, make_board_records("mcc", 80, 70))
    assert get_problem_text(root) == ""
    assert len({tuple(row.also) for row in load_rows(root)}) == 1
    forge_file(file, lambda entry: entry["board"]["also"].pop())
    assert "its `also` is not the task's" in get_problem_text(root)


def test_the_committed_results_pass(tmp_path):
    """The git history is excluded here, because the submission workflow checks it."""
    shutil.copytree(
        ROOT / "leaderboard", create_empty_checkout(tmp_path) / "leaderboard", dirs_exist_ok=True
    )
    shutil.rmtree(tmp_path / ".git")
    report = geoshift.check_results(checkout=tmp_path)
    assert (report.problems, report.run_count > 0) == ([], True)


def test_published_files_of_format_1_load(tmp_path):
    """The files in tests/stored are never rewritten."""
    stored_directory = ROOT / "tests" / "stored" / "published-1"
    shutil.copytree(
        stored_directory, create_empty_checkout(tmp_path) / "leaderboard", dirs_exist_ok=True
    )
    for release in None, "0.1":
        assert [
            (row.method, row.rank, row.score, row.evidence)
            for row in load_rows(tmp_path, release=release)
        ] == [
            ("dann", 1, 80, "rerun"),
            ("source-only", 2, 50, "self-reported"),
            ("mcc", None, 90, "self-reported"),
        ]
    assert geoshift.build_site(tmp_path / "site", tmp_path).exists()
