"""Synthetic tasks for the settings that vary the class sets, domain count or data access."""

import numpy as np
import synthetic_tasks
from PIL import Image

from geoshift.methods.registry import load_method
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.config.settings import SETTINGS

# The RGB color of each private class, by domain.
PRIVATE_CLASSES = {
    "north": {"snow": (1, 1, 1)},
    "south": {"sand": (1, 1, 0), "lava": (1, 0, 1)},
    "west": {},
}
SETTING_NAMES = [name for name in SETTINGS if name not in ("closed", "few-shot", "active")]


def list_setting_methods(setting):
    """Return the names of the tested methods whose cards list `setting`."""
    names = synthetic_tasks.list_tested_methods()
    return [name for name in names if setting in load_method(name).card.settings]


# Maps each method that was designed for one of these settings to a setting that it supports.
SETTING_METHODS = {
    name: setting
    for setting in SETTING_NAMES
    for name in list_setting_methods(setting)
    if name == "shot" or "closed" not in load_method(name).card.settings
}


def write_setting_task(directory, setting):
    """Write a classification task in `setting` with its images, and return its YAML file."""
    rng, setting_spec, domains = np.random.RandomState(0), SETTINGS[setting], {}
    gains = {"north": 1.0, "south": 0.6}
    if setting_spec.pooled_side:
        gains["west"] = 0.8
    shared_classes = dict(zip(synthetic_tasks.CLASSES, np.eye(3), strict=True))
    has_private_classes = setting_spec.has_unknown or setting_spec.has_outliers
    for domain, gain in gains.items():
        private_classes = PRIVATE_CLASSES[domain] if has_private_classes else {}
        for name, color in (shared_classes | private_classes).items():
            (directory / domain / name).mkdir(parents=True)
            for index in range(16):
                pixels = gain * (rng.uniform(0, 150, (8, 8, 3)) + np.multiply(100, color))
                Image.fromarray(pixels.astype(np.uint8)).save(
                    directory / domain / name / f"{name}{index}.bmp"
                )
        domains[domain] = {
            "reader": "class-folders",
            "path": f"./{domain}",
            "private": {name: name for name in private_classes},
        }
    translator = synthetic_tasks.TRANSLATOR | {"optimizer": {"name": "sgd", "lr": 0.003}}
    track = (
        synthetic_tasks.FINETUNE
        | synthetic_tasks.TINY_SPECTRAL_SPATIAL
        | {"size": 8, "translator": translator}
    )
    return synthetic_tasks.write_task(
        directory, setting=setting, domains=domains, tracks={"finetune": track}
    )


def get_southward_selection(task):
    """Return the arguments of `geoshift.bench` for one run per method with the target `south`."""
    direction = next(pair for pair in load_task(task).directions if pair.target == "south")
    return {"directions": [str(direction)], "seeds": [0], "quiet": True}
