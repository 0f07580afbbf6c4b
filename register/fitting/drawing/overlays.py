"""Layers that explain a fit, and are hidden at first. Lengths are relative to the target's size."""

import numpy as np
import torch

from register.fitting.drawing.timeline import TIME, Timeline
from register.losses.transport import Problem, solve
from register.shapes.measure import Measure, totals_by
from register.shapes.sampling import farthest_points
from register.shapes.shape import Shape
from register.view.colours import INK, ORANGE
from register.view.scene import Layer, Motion

GRID_SQUARES, GRID_DETAIL = 24, 5  # along the longer side; segments to the side of a square
MOST_ARROWS, ARROW_LENGTH, ARROW = 250, 0.07, "#7a0f86"  # dark enough to show on the source
LINKS, LINK_BLUR, LINK_REACHES = 350, 0.015, (0.25, 0.03)


def grid(timeline: Timeline, points: np.ndarray, axes: np.ndarray) -> Layer:
    """Return a lattice that the flow carries along: in 3-D, the slice that faces the viewer."""
    plane, centre = axes[:2, : points.shape[1]], points.mean(axis=0)
    seen = plane @ (points - centre).T
    low, high = seen.min(axis=1), seen.max(axis=1)
    side = (high - low).max() / (GRID_SQUARES - 1)
    counts = ((high - low) / side + 1.5).astype(int) * GRID_DETAIL + 1
    index = np.arange(counts.prod()).reshape(counts)
    places = (np.argwhere(index >= 0) - (counts - 1) / 2) * side / GRID_DETAIL + (low + high) / 2
    lines = [index[::GRID_DETAIL], index.T[::GRID_DETAIL]]
    pairs = np.concatenate([np.stack([k[:, :-1], k[:, 1:]], -1).reshape(-1, 2) for k in lines])
    used, cells = np.unique(pairs, return_inverse=True)
    nodes = centre + places[used] @ plane
    motions = {TIME: timeline.motion(nodes)}
    return Layer("Grid", nodes, cells, motions, colour="#7b8591", width=0.8, shown=False)


def momenta(timeline: Timeline, axes: np.ndarray) -> list[Layer]:
    """Return each geodesic's strongest momenta as arrows, which exist while it runs."""
    layers = []
    for flow, times in zip(timeline.flows, timeline.step_times, strict=True):
        states = torch.cat([flow.states[::2], flow.end[None]]).numpy()
        frames = np.unique(np.linspace(0, len(times) - 1, 5).round().astype(int))
        strongest = np.argsort(-np.linalg.norm(states[0, 1], axis=1))[:MOST_ARROWS]
        q, p = states[frames][:, :, strongest].swapaxes(0, 1)  # each (T, C, D)
        p = p * ARROW_LENGTH / (np.quantile(np.linalg.norm(p, axis=2), 0.97) or 1)
        right, up = axes[:2, : q.shape[2]]
        across = (p @ right)[..., None] * up - (p @ up)[..., None] * right
        tail_tip_barbs = [q, q + p, q + 0.72 * p + 0.13 * across, q + 0.72 * p - 0.13 * across]
        cells = (
            np.array([[0, 1], [2, 1], [3, 1]]) * q.shape[1] + np.arange(q.shape[1])[:, None, None]
        )
        places = np.concatenate(tail_tip_barbs, axis=1)
        layers.append(_strokes("Momenta", times[frames], places, cells.reshape(-1, 2), ARROW))
    return layers


def links(timeline: Timeline, source: Shape, target: Shape) -> Layer:
    """Join samples of the moving source to the mean place where Sinkhorn's plan sends them.

    As in a fit, the reach shortens on the way.
    """
    (start, a), (y, b) = _samples(source), _samples(target)
    motion, g, places = timeline.motion(start.numpy()), torch.zeros_like(b), []
    for time, offsets in zip(*motion, strict=True):
        x = start + torch.from_numpy(offsets)
        reach = LINK_REACHES[0] ** (1 - time) * LINK_REACHES[1] ** time
        problem = Problem(x / LINK_BLUR, a, y / LINK_BLUR, b, 1.0, float(reach / LINK_BLUR) ** 2)
        solution = solve(problem, g, 0.05, 30)
        g = solution.potential
        places.append(torch.cat([x, problem.average(solution, y)[1].float()]).numpy())
    cells = np.arange(2 * len(start)).reshape(2, -1).T
    return _strokes("Transport", motion.stops, np.array(places), cells, ORANGE)


def landmarks(timeline: Timeline, ours: np.ndarray, theirs: np.ndarray) -> list[Layer]:
    """Return the source's landmarks on their way, each tied to its partner on the target."""
    stops, offsets = timeline.motion(ours)
    dots, both = np.arange(len(ours))[:, None], np.concatenate([ours, theirs])
    tied = {TIME: Motion(stops, np.concatenate([offsets, 0 * offsets], axis=1))}
    return [
        Layer("Landmarks", both, dots, tied, colour="#d1495b", width=10),
        Layer("Landmarks", both, dots + len(ours), tied, colour=INK, width=7),
        Layer("Landmarks", both, dots + np.array([0, len(ours)]), tied, colour=INK, width=1.2),
    ]


def _samples(shape: Shape) -> tuple[torch.Tensor, torch.Tensor]:
    """Return evenly spread vertices, each with the mass around it."""
    measure = Measure.of(shape)
    chosen, labels, _ = farthest_points(measure.points, LINK_BLUR / 2, LINKS)
    masses = totals_by(labels, measure.weights, len(chosen))
    return measure.points[chosen].float(), masses.clamp(min=1e-12)


def _strokes(
    name: str, times: np.ndarray, places: np.ndarray, cells: np.ndarray, colour: str
) -> Layer:
    motions = {TIME: Motion(times, places - places[0])}
    return Layer(
        name, places[0], cells, motions, colour=colour, width=1.4, shown=False, in_front=True
    )
