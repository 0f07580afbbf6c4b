"""Colours, and the maps from numbers to them."""

from dataclasses import dataclass

import numpy as np

BLUE, ORANGE, GREEN, PURPLE = "#5b9bd8", "#e8792b", "#159a74", "#a23fb0"
GREY, INK = "#8b939e", "#27303c"
SHADED_CHECK = 0.7  # the brightness of every other check
CATEGORIES = (BLUE, ORANGE, GREEN, PURPLE, "#d4ac1f", "#d1495b", INK, GREY)

# Even samples of Matplotlib's perceptual maps, since importing it takes longer than a report.
# Magma and plasma run from their light ends.
VIRIDIS = "#440154 #472d7b #3b528b #2c728e #21918c #28ae80 #5ec962 #addc30 #fde725"
MAGMA = "#fcfdbf #fecc8f #fd9a6a #f4675c #d5446d #a8327d #7c2382 #52137c #251255"
PLASMA = "#fdc328 #f99a3e #eb7556 #d5546e #bb3488 #99159f #7100a8 #44039e #0d0887"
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
    checks: float = 0.0  # if any, their side, in a plaid that moves with the layers
    clipped: bool = False  # whether some values lie beyond the range

    @property
    def ticks(self) -> list[str]:
        """The labels of the colour bar's ends and middle."""
        low, middle, high = (
            f"{value:,.0f}" if 999 < abs(value) < 1e7 else f"{value:.3g}"
            for value in np.linspace(self.low, self.high, 3)
        )
        if self.clipped:
            low, high = f"≤ {low}" if self.low else low, f"≥ {high}"
        return [low, middle, high]

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return (N, 3) bytes. Values beyond the range take its ends, and missing ones grey."""
        if not self.ramp:
            return (255 * values).round().astype(np.uint8)
        colours = np.array([rgb(colour) for colour in self.ramp.split()])
        stops = np.linspace(self.low, self.high, len(colours))
        mixed = np.column_stack([np.interp(values, stops, channel) for channel in colours.T])
        return np.where(np.isnan(mixed), rgb(GREY), mixed).round().astype(np.uint8)

    def table(self) -> np.ndarray:
        """Return the ramp as opaque RGBA bytes, (256, 4)."""
        colours = self.paint(np.linspace(self.low, self.high, 256))
        return np.pad(colours, ((0, 0), (0, 1)), constant_values=255)


def hues(points: np.ndarray) -> np.ndarray:
    """Return colours, (N, 3), that drift from place to place."""
    centred = points - points.mean(axis=0)
    x = centred / np.sqrt(np.square(centred).sum(axis=1).mean())
    along = x @ np.linalg.eigh(x.T @ x)[1][:, ::-1]  # the longest axis first
    angle = 1.7 * along[:, :1] + 1.3 * along[:, 1:2]
    return 0.77 + 0.23 * np.cos(angle - np.array([0, 2, 4]) * np.pi / 3)
