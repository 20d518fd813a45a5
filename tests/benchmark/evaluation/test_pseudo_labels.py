"""Tests of the pseudo-label quality metrics, on methods with predetermined pseudo-labels."""

import json

import dense_tasks
import numpy as np
import pytest
import synthetic_tasks
import torch
from PIL import Image
from scipy.stats import entropy

import geoshift
from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.evaluation.protocol import build_training_inputs, get_scorable_pool_labels
from geoshift.benchmark.evaluation.pseudo_label_scores import score_round
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.methods import Card, Family
from geoshift.methods.adversarial.dann import DANN
from geoshift.methods.blocks.pseudo_labels import select_confident
from geoshift.tasks.kinds.detection import Detection
from geoshift.tasks.kinds.outputs import Prediction

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0]}
CONFIDENCES = torch.tensor([0.9, 0.8, 0.7, 0.6, 0.55, 0.5, 0.45, 0.4])
# The class of each target sample in each round.
PSEUDO_LABELS = torch.tensor([[0, 0, 0, 1, 1, 2, 2, 2], [0, 0, 1, 1, 1, 2, 2, 0]])


class FixedLabelMethod(DANN):
    """Returns `PSEUDO_LABELS` with the confidences `CONFIDENCES`."""

    card = Card(name="scripted", paper="none", family=Family.BASELINE)
    rounds = 2

    def guess(self, view):
        scores = torch.eye(3)[PSEUDO_LABELS[self.round_index]] * CONFIDENCES[:, None]
        return select_confident(Prediction(scores[view.index]), 0.58)


def test_metrics_of_predetermined_pseudo_labels():
    points, history = np.random.default_rng(0).normal(size=(8, 2)), TrainingHistory()
    inputs = synthetic_tasks.make_training_inputs(points, np.arange(8) % 3, points)
    synthetic_tasks.train_method(FixedLabelMethod, inputs, history)
    scorable_indices, ground_truth = torch.arange(7), torch.tensor([0, 1, 0, 1, 2, 2, 0])
    first_scores, second_scores = (
        score_round(inputs.kind, round_, scorable_indices, ground_truth)
        for round_ in history.pseudo_label_rounds[1]
    )
    assert first_scores == pytest.approx(
        {
            "iteration": 0,
            "coverage": 0.5,
            "balance": entropy([3, 1], base=3),
            "churn": None,
            "accuracy": 0.75,
            "auc": (3 + 2 + 2 + 1) / 12,  # pairs where the correct label is more confident
            "scored": 7,
        }
    )
    assert (second_scores["iteration"], second_scores["churn"], second_scores["accuracy"]) == (
        3,
        0.25,
        0.5,
    )


def test_boxes_are_matched_by_overlap():
    ground_truth = torch.tensor([[[0, 0, 0.4, 0.4, 1], [0.6, 0.6, 1, 1, -1]]])
    predicted_boxes = torch.tensor(
        [[[0, 0, 0.4, 0.3, 0], [0, 0, 0.1, 0.1, 1], [0.6, 0.6, 1, 0.9, 1]]]
    )
    matched_labels = Detection(2).match_labels(predicted_boxes, ground_truth)
    assert [labels.tolist() for labels in matched_labels] == [[[0, 1, 1]], [[1, 2, -1]]]


class ColorThresholdMethod(DANN):
    """Labels a synthetic task's pixels by brightness, so the green class is mislabeled as red."""

    card = Card(name="by-colour", paper="none", family=Family.BASELINE)

    def guess(self, view):
        foreground_mask = view.images.amax(1) > 0.45
        return select_confident(
            Prediction(
                torch.eye(3)[foreground_mask.long()] * view.images[:, 0, ..., None].isfinite()
            )
        )


def run_and_read_rounds(task, method, output_directory, **bench_options):
    """Run `method`, and return the saved scores of its pseudo-label rounds."""
    geoshift.bench(
        task=task,
        methods=[method],
        track="finetune",
        out=output_directory,
        quiet=True,
        **bench_options,
        **SINGLE_RUN,
    )
    return json.loads(next(output_directory.rglob("analysis.json")).read_text())["pseudo_labels"]


def test_pixel_pseudo_labels_are_scored_against_corresponding_masks(tmp_path):
    task = dense_tasks.write_dense_task(tmp_path / "task", "segmentation", with_nodata=True)
    [before, *_] = run_and_read_rounds(task, ColorThresholdMethod, tmp_path / "before")
    for file in (task.parent / "south" / "masks").iterdir():
        mask = np.array(Image.open(file))
        mask[mask == 2], mask[-1, -1] = 1, 2
        dense_tasks.save_raster(file, mask)
    [after, *_] = run_and_read_rounds(task, ColorThresholdMethod, tmp_path / "after")
    assert before["accuracy"] < 0.98
    assert after["accuracy"] > 0.999


@pytest.mark.parametrize("kind", ["classification", "detection"])
def test_pseudo_labels_are_scored_in_every_round(kind, scenes, tmp_path):
    task = (
        scenes
        if kind == "classification"
        else dense_tasks.write_dense_task(tmp_path / "task", kind)
    )
    rounds = run_and_read_rounds(task, "cbst", tmp_path / "runs", settings={"track.iterations": 16})
    assert [scores["iteration"] for scores in rounds] == [8, 10, 12, 14]


def test_dev_run_reads_no_test_label(scenes):
    [run] = geoshift.plan(
        task=scenes, track="finetune", methods=["cbst"], split="dev", **SINGLE_RUN
    ).runs
    stores = BoardDataCache(None).get_board_data(run).get_run_stores(run, synthetic_tasks.CPU)
    target, pool = stores["south"], build_training_inputs(run, stores, synthetic_tasks.CPU).target
    scorable_indices, labels = get_scorable_pool_labels(run, target, len(pool))
    assert len(scorable_indices) == len(target.get_rows("train", "dev")) < len(pool)
    # The index of an image's brightest band is its class.
    assert torch.equal(pool.take(scorable_indices.numpy()).mean((2, 3)).argmax(1), labels)
