"""Figures for papers and talks: PyVista draws the panels, and Matplotlib what surrounds them."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from PIL import Image

from register.view.camera import Camera
from register.view.colours import INK
from register.view.scene import Scene
from register.view.stage import Stage

PANEL_INCHES, HEADER_INCHES, FOOTER_INCHES = 2.4, 0.25, 0.5
PNG_DPI, GIF_DPI = 400, 170
OVERSAMPLING = 2
GIF_FRAMES, FRAME_MILLISECONDS, PAUSE_MILLISECONDS = 24, 70, 1200


def write_png(scene: Scene, path: Path) -> None:
    _Sheet(scene, PNG_DPI).image().save(path, "PNG", dpi=(PNG_DPI, PNG_DPI))


def write_gif(scene: Scene, path: Path) -> None:
    """Run the first slider from end to end, with a pause at each."""
    sheet, slider, frames = _Sheet(scene, GIF_DPI), scene.sliders[0], []
    for value in np.linspace(slider.low, slider.high, GIF_FRAMES):
        sheet.stage.setting[slider.name] = value
        frames.append(sheet.image(moving=f"{slider.name} {value:.2f}"))
    # With one palette and no dithering, what stands still is stored once and does not flicker.
    samples = np.concatenate([np.asarray(frames[k]) for k in (0, GIF_FRAMES // 2, -1)])
    palette = Image.fromarray(samples).quantize(255, Image.Quantize.MEDIANCUT, kmeans=1)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [PAUSE_MILLISECONDS // 2, *[FRAME_MILLISECONDS] * len(rest[1:]), PAUSE_MILLISECONDS]
    first.save(path, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


class _Sheet:
    """The panels in a row, with titles above, and a legend, a ruler and a colour bar below."""

    def __init__(self, scene: Scene, dpi: int) -> None:
        across, up, _ = Camera.of(scene).extent
        self.scene, count = scene, len(scene.panels)
        self.panel = (
            round(PANEL_INCHES * dpi),
            round(PANEL_INCHES * dpi * np.clip(up / across, 0.5, 1.4)),
        )
        width, height = self.panel
        self.stage = Stage(scene, (width * OVERSAMPLING, height * OVERSAMPLING), off_screen=True)

        self.top = round(HEADER_INCHES * dpi)
        inches = count * width / dpi, (self.top + height) / dpi + FOOTER_INCHES
        self.figure = Figure(inches, dpi)
        self.canvas: Any = FigureCanvasAgg(self.figure)
        self.titles = [
            self._text((k + 0.5) * width / dpi, inches[1] - 0.17, "", size=9, weight="bold")
            for k in range(count)
        ]
        self._legend()
        self._ruler(2 * self.stage.plotter.camera.parallel_scale * self.stage.radius * dpi / height)
        self._colour_bar(inches)

    def image(self, moving: str = "") -> Image.Image:
        for title, panel in zip(self.titles, self.scene.panels, strict=True):
            title.set_text(panel.title if panel.fixed or not moving else moving)
        self.canvas.draw()
        sheet = Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB")
        sheet.paste(Image.fromarray(self.stage.picture()).reduce(OVERSAMPLING), (0, self.top))
        return sheet

    def _text(self, x: float, y: float, words: str, size: float = 6.5, **style: Any) -> Any:
        """Places are in inches. A dollar sign in a name starts no formula."""
        style |= {"transform": self.figure.dpi_scale_trans, "parse_math": False}
        return self.figure.text(x, y, words, size=size, ha="center", color=INK, **style)

    def _legend(self) -> None:
        """Name each colour that stands for a layer, and not for values."""
        scene, colouring = self.scene, self.stage.colouring
        names: dict[str, str] = {}
        for layer in (layer for layer in scene.switches if layer.shown):
            coloured = colouring is not None and colouring.name in layer.values
            if any(p.plain or not coloured for p in scene.panels if layer.name not in p.without):
                names.setdefault(layer.colour, layer.name)
        keys = [Patch(color=colour, label=name) for colour, name in names.items()]
        style: Any = {"handlelength": 0.8, "handletextpad": 0.5, "columnspacing": 1}
        self.figure.legend(
            handles=keys, loc="lower left", ncols=3, frameon=False, fontsize=6.5, **style
        )

    def _ruler(self, units_per_inch: float) -> None:
        longest = 0.5 * units_per_inch
        decade = 10.0 ** math.floor(math.log10(longest))
        length = next(k * decade for k in (5, 2, 1) if k * decade <= longest)
        centre, half = self.figure.get_figwidth() / 2 - 0.1, length / units_per_inch / 2
        line = Line2D([centre - half, centre + half], [0.25] * 2, color=INK, lw=1.2)
        line.set(transform=self.figure.dpi_scale_trans, solid_capstyle="butt")
        self.figure.add_artist(line)
        self._text(centre, 0.1, f"{length:g}")

    def _colour_bar(self, inches: tuple[float, float]) -> None:
        if not (colouring := self.stage.colouring):
            return
        (width, height), centre = inches, inches[0] - PANEL_INCHES / 2
        self._text(centre, 0.36, colouring.label)
        if colouring.ramp:
            axes = self.figure.add_axes(
                ((centre - 0.85) / width, 0.23 / height, 1.7 / width, 0.07 / height)
            )
            scale = Normalize(colouring.low, colouring.high)
            colours = ScalarMappable(scale, ListedColormap(colouring.table() / 255))
            ticks = np.linspace(colouring.low, colouring.high, 3)
            bar: Any = self.figure.colorbar(colours, axes, orientation="horizontal")
            bar.set_ticks(ticks, labels=colouring.ticks)
            bar.outline.set_visible(False)
            axes.tick_params(labelsize=6.5, length=2, width=0.5, pad=2, colors=INK)
