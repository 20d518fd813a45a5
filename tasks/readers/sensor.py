"""Simulation of a second sensor, which gives a cube a synthetic domain shift."""

import numpy as np

from geoshift.tasks.config.domain import SimulatedSensor
from geoshift.tasks.core.errors import GeoshiftError
from geoshift.tasks.readers.layers import Pixels


def simulate_sensor(cube: Pixels, sensor: SimulatedSensor) -> Pixels:
    """Apply haze, a band shift, a power-law response and noise, in their physical order."""
    height, width, band_count = cube.shape
    if np.isnan(cube).any():
        raise GeoshiftError("A simulated `sensor` needs a cube without no-data.")
    y, x = np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    thickness = (2 + np.sin(3 * np.pi * x) + np.cos(2 * np.pi * y)) / 4
    # Scattering decreases with wavelength.
    opacity = sensor.haze * thickness[..., None] * np.exp(-3 * np.linspace(0, 1, band_count))
    hazy = (1 - opacity) * cube + opacity * cube.max((0, 1))

    position = (np.arange(band_count) + sensor.band_shift).clip(0, band_count - 1)
    lower, upper = np.floor(position).astype(int), np.ceil(position).astype(int)
    shifted = hazy[..., lower] + (position - lower) * (hazy[..., upper] - hazy[..., lower])

    # Each band has a separate gain, so the response curve spans that band's range.
    band_min, band_range = shifted.min((0, 1)), np.ptp(shifted, (0, 1)).clip(min=1e-12)
    response = band_min + band_range * ((shifted - band_min) / band_range) ** sensor.gamma
    # The output of `RandomState` is stable across NumPy versions.
    noise = np.random.RandomState(0).standard_normal(cube.shape)
    return np.asarray(response + sensor.noise * response.std((0, 1)) * noise, dtype=np.float32)
