"""Put a scene on a page: its controls as HTML, and its arrays for `viewer.js`."""

import base64
from dataclasses import asdict
from typing import Any

import numpy as np

from register.view.camera import Camera
from register.view.colours import Colouring
from register.view.page import Html, embedded, tag
from register.view.scene import Layer, Scene, Slider

NO_SCRIPTS = "This preview runs no scripts. To see the shapes, open the file in a web browser."


def viewer(scene: Scene) -> Html:
    """Return the interactive picture. Thin large shapes first, with `thinning.thinned`."""
    canvas = tag("canvas", tabindex=0, role="img", aria_label="The shapes")
    panels = (tag("div", panel.title, class_="panel") for panel in scene.panels)
    switches = (
        tag(
            "label",
            tag("input", type="checkbox", name=layer.name, checked=layer.shown),
            layer.name,
            style=f"--colour: {layer.colour}",
        )
        for layer in scene.switches
    )
    drag = "Drag to move" if scene.flat else "Drag to turn, with Shift to move"
    return tag(
        "form",
        tag("noscript", tag("p", NO_SCRIPTS, class_="warning")),
        tag("div", canvas, *panels, tag("div", class_="ruler"), class_="stage"),
        tag("div", *map(_slider, scene.sliders), *_colour_choice(scene), class_="controls"),
        tag(
            "div",
            tag("div", *switches, class_="switches"),
            tag("small", f"{drag}. Click, then scroll to zoom."),
            tag("button", "Reset view", type="button", class_="reset"),
            class_="controls",
        ),
        embedded(_description(scene)),
        class_="viewer",
        autocomplete="off",
    )


def _slider(slider: Slider) -> Html:
    name, low, high, value = slider
    handle = tag("input", type="range", min=low, max=high, step="any", value=value, aria_label=name)
    play = tag("button", "Play", type="button")
    return tag("div", play, name, handle, tag("output"), class_="slider")


def _colour_choice(scene: Scene) -> list[Html]:
    if not scene.colourings:
        return []
    names = [*(colouring.name for colouring in scene.colourings), "Plain"]
    choice = tag("select", *(tag("option", name) for name in names), aria_label="Colour")
    return [choice, *map(_bar, scene.colourings), tag("div", class_="bar", hidden=True)]


def _bar(colouring: Colouring) -> Html:
    if not colouring.ramp:
        return tag("div", colouring.label, class_="bar", hidden=True)
    gradient = f"background: linear-gradient(to right, {colouring.ramp.replace(' ', ', ')})"
    ticks = (tag("span", words) for words in colouring.ticks)
    parts = tag("div", class_="ramp", style=gradient), tag("div", *ticks, class_="ticks")
    return tag("div", colouring.label, *parts, class_="bar", hidden=True)


def _description(scene: Scene) -> dict[str, Any]:
    """Lengths are along the camera's axes, in units of the radius of what it takes in."""
    camera = Camera.of(scene)
    radius = float(np.linalg.norm(camera.extent))
    buffers: dict[bytes, int] = {}  # layers often have arrays in common

    def packed(array: np.ndarray, dtype: str, scale: float = 1.0) -> dict[str, Any]:
        index = buffers.setdefault(array.astype(f"<{dtype}").tobytes(), len(buffers))
        return {"buffer": index, "type": dtype, "scale": scale}

    def lengths(array: np.ndarray) -> dict[str, Any]:
        step = float(np.abs(array).max()) / 32767 or 1.0
        return packed(np.rint(array / step), "i2", step / radius)

    def described(layer: Layer) -> dict[str, Any]:
        return {
            "name": layer.name,
            "points": lengths(camera.placed(layer.points)),
            "cells": packed(layer.cells, "u2" if len(layer.points) < 2**16 else "u4"),
            "corners": layer.cells.shape[1],
            "motions": [
                {
                    "slider": name,
                    "stops": np.asarray(stops).tolist(),
                    "offsets": [lengths(camera.seen(frame)) for frame in offsets],
                }
                for name, (stops, offsets) in layer.motions.items()
            ],
            "colour": layer.painted(None)[0].tolist(),
            "colours": [
                packed(layer.painted(colouring), "u1") if colouring.name in layer.values else None
                for colouring in scene.colourings
            ],
            "checks": [layer.checks(colouring) / radius for colouring in scene.colourings],
            "width": layer.width,
            "setback": layer.setback,
            "ghost": layer.ghost,
        }

    return {
        "flat": scene.flat,
        "radius": radius,
        "extent": (camera.extent / radius).tolist(),
        "sliders": [slider.name for slider in scene.sliders],
        "panels": [asdict(panel) for panel in scene.panels],
        "layers": [described(layer) for layer in scene.layers],
        "buffers": [base64.b64encode(buffer).decode() for buffer in buffers],
    }
