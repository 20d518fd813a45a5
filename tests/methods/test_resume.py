"""A run that is interrupted after every step must be bit-identical to an uninterrupted run."""

import json
from contextlib import suppress

import dense_tasks
import method_matrix
import pytest
import setting_fixtures
import synthetic_tasks

import geoshift
from geoshift.benchmark.training import checkpoints
from geoshift.methods import Card, Family
from geoshift.methods.adversarial.dann import DANN

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}
# Together these cover stages, phases, rounds, a teacher, a translator and custom sampling.
QUICK_CASES = {
    ("classification", name) for name in ("mcd", "cbst", "mean-teacher", "jprnet", "can")
}


@pytest.fixture
def run_with_interrupts(tmp_path, monkeypatch):
    """Return a function that gives (uninterrupted results, resumed results, interrupted steps)."""

    def collect_results(task, methods):
        original_save, interrupted_steps = checkpoints.save_state, []

        def save_and_interrupt(file, state):
            original_save(file, state)
            if state.curves:  # a checkpoint; snapshots have no loss curves
                interrupted_steps.append(state.iteration)
                raise KeyboardInterrupt

        geoshift.bench(task=task, methods=methods, out=tmp_path / "uninterrupted", **SINGLE_RUN)
        monkeypatch.setenv("GEOSHIFT_CACHE", str(tmp_path / "other-cache"))
        monkeypatch.setattr(checkpoints, "save_state", save_and_interrupt)
        for _ in range(100):
            with suppress(KeyboardInterrupt):
                output_directory = tmp_path / "resumed"
                geoshift.bench(
                    task=task,
                    methods=methods,
                    out=output_directory,
                    checkpoint_every=0,
                    **SINGLE_RUN,
                )
                break
        return (
            synthetic_tasks.read_results(tmp_path / "uninterrupted"),
            synthetic_tasks.read_results(output_directory),
            interrupted_steps,
        )

    return collect_results


@pytest.mark.contract(first_kind_only=True)
@pytest.mark.parametrize(
    ("kind", "method"),
    [
        pytest.param(
            kind, method, marks=[] if (kind, method) in QUICK_CASES else [pytest.mark.slow]
        )
        for kind in ["classification", *dense_tasks.KINDS]
        for method in method_matrix.list_methods_in_scope(kind, "quick")
    ],
)
def test_resumed_run_equals_uninterrupted_run(kind, method, run_with_interrupts, scenes, tmp_path):
    task = (
        scenes
        if kind == "classification"
        else dense_tasks.write_dense_task(tmp_path / "task", kind)
    )
    uninterrupted, resumed, interrupted_steps = run_with_interrupts(task, [method])
    assert resumed == uninterrupted
    run_curves = [json.loads(analysis)["losses"] for _, _, analysis in uninterrupted.values()]
    # The first six characters of a curve's name identify its stage, as in "stage1/task".
    step_counts = [
        {name[:6]: len(curve) for name, curve in curves.items()} for curves in run_curves
    ]
    assert len(interrupted_steps) == sum(sum(by_stage.values()) for by_stage in step_counts)


@pytest.mark.contract
@pytest.mark.parametrize(
    "method",
    [
        pytest.param(name, marks=[] if name in ("uadal", "dctn") else [pytest.mark.slow])
        for name in setting_fixtures.SETTING_METHODS
    ],
)
def test_resumed_run_equals_uninterrupted_run_in_other_settings(
    method, run_with_interrupts, tmp_path, monkeypatch
):
    task = setting_fixtures.write_setting_task(
        tmp_path / "task", setting_fixtures.SETTING_METHODS[method]
    )
    monkeypatch.setitem(
        SINGLE_RUN, "directions", setting_fixtures.get_southward_selection(task)["directions"]
    )
    uninterrupted, resumed, interrupted_steps = run_with_interrupts(task, [method])
    assert resumed == uninterrupted
    assert interrupted_steps


class UncheckpointedDANN(DANN):
    card = Card(name="uncheckpointed", paper="none", family=Family.BASELINE)
    step_count = 0  # not a buffer, so checkpoints omit it

    def losses(self, batch):
        self.step_count += 1
        return {name: loss / self.step_count for name, loss in super().losses(batch).items()}


def test_state_outside_a_buffer_changes_the_resumed_run(run_with_interrupts, cubes):
    uninterrupted, resumed, _ = run_with_interrupts(cubes, [UncheckpointedDANN])
    assert all(resumed[run] != uninterrupted[run] for run in uninterrupted)
