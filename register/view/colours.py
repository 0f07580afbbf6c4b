"""Colours, and the maps from numbers to them."""

from dataclasses import dataclass

import numpy as np

BLUE, GREY, ORANGE, GREEN, PURPLE, INK = (
    "#5b9bd8",
    "#8b939e",
    "#e8792b",
    "#159a74",
    "#a23fb0",
    "#27303c",
)
CATEGORIES = (BLUE, ORANGE, GREEN, PURPLE, "#d4ac1f", "#d1495b", INK, GREY)

# Even samples of Matplotlib's perceptual maps, since importing it takes longer than a report.
VIRIDIS = "#440154 #472d7b #3b528b #2c728e #21918c #28ae80 #5ec962 #addc30 #fde725"
MAGMA = (
    "#fcfdbf #fecc8f #fd9a6a #f4675c #d5446d #a8327d #7c2382 #52137c #251255"  # from its light end
)
COOLWARM = "#3b4cc0 #6282ea #8db0fe #b9d0f9 #dddcdc #f5c4ac #f4987a #dd5f4b #b40426"


def rgb(colour: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(colour.removeprefix("#")), np.uint8)


@dataclass(frozen=True)
class Colouring:
    """One way to colour layers. Without a `ramp`, their values are colours already."""

    name: str
    label: str  # of the colour bar
    ramp: str = ""
    low: float = 0.0
    high: float = 1.0

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return (N, 3) bytes. Values beyond the range take its ends, and missing ones grey."""
        if not self.ramp:
            return (255 * values).round().astype(np.uint8)
        colours = np.array([rgb(colour) for colour in self.ramp.split()])
        stops = np.linspace(self.low, self.high, len(colours))
        mixed = np.column_stack([np.interp(values, stops, channel) for channel in colours.T])
        return np.where(np.isnan(mixed), rgb(GREY), mixed).round().astype(np.uint8)


def pattern(points: np.ndarray) -> np.ndarray:
    """Return colours, (N, 3), that tell places apart: a drifting hue under soft checks."""
    centred = points - points.mean(axis=0)
    x = centred / np.sqrt(np.square(centred).sum(axis=1).mean())
    along = x @ np.linalg.eigh(x.T @ x)[1][:, ::-1]  # the longest axis first
    hue = 1.7 * along[:, :1] + 1.3 * along[:, 1:2]
    colours = 0.68 + 0.3 * np.cos(hue - np.array([0, 2, 4]) * np.pi / 3)
    checks = np.tanh(3 * np.cos(15 * along).sum(axis=1, keepdims=True))
    return colours * (0.8 + 0.2 * checks)
