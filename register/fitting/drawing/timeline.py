"""A transform's flow as a few key frames, between which a viewer moves points in straight lines."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch

from register import engine
from register.deformation import Flow, Transform
from register.shapes.adapters import in_space
from register.view.scene import Motion

TIME = "Time"
MOST_FRAMES = 16
TOLERANCE = 0.001  # of the size: half a pixel


@dataclass(frozen=True, eq=False)
class Timeline:
    """Points here are (N, D) in the flow's own frame, which is centred and of size one."""

    transform: Transform
    frames: np.ndarray  # the time steps to keep, counted through all geodesics

    @classmethod
    def of(cls, transform: Transform, points: np.ndarray) -> "Timeline":
        """Keep the steps that the paths of these points would miss most."""
        whole = cls(transform, np.arange(1 + sum(g.steps for g in transform.geodesics)))
        times, paths = whole.motion(points[:: 1 + len(points) // 1000])
        kept = [0, len(times) - 1]
        while len(kept) < MOST_FRAMES:
            straight = Motion(times[kept], paths[kept])
            gaps = [np.abs(straight.at(t) - x).max() for t, x in zip(times, paths, strict=True)]
            if max(gaps) < TOLERANCE:
                break
            kept = sorted([*kept, int(np.argmax(gaps))])
        return cls(transform, np.array(kept))

    @cached_property
    def flows(self) -> list[Flow]:
        return [geodesic.flow(torch.empty(0).float()) for geodesic in self.transform.geodesics]

    @cached_property
    def step_times(self) -> list[np.ndarray]:
        """For each geodesic, the times at which its steps start and end."""
        bounds = [*accumulate(self.transform.durations[:-1], initial=0.0), 1.0]
        steps = [geodesic.steps for geodesic in self.transform.geodesics]
        return [np.linspace(bounds[k], bounds[k + 1], count + 1) for k, count in enumerate(steps)]

    def motion(self, points: np.ndarray) -> Motion:
        wanted = set(self.frames.tolist())

        def paths(x: torch.Tensor) -> torch.Tensor:
            stops, step = [x], 0
            for flow in self.flows:
                for x in flow.path(x):  # noqa: B020
                    step += 1
                    stops += [x] if step in wanted else []
            return torch.stack(stops, dim=1)

        moved = engine.in_order(paths, torch.from_numpy(points).float()).numpy().swapaxes(0, 1)
        times = np.concatenate([[0.0], *(times[1:] for times in self.step_times)])
        return Motion(times[self.frames], np.ascontiguousarray(moved) - moved[0])


def in_flow_frame(transform: Transform, points: np.ndarray) -> np.ndarray:
    """Return points of the target's frame in that of the flow."""
    centred = in_space(points) - transform.centre.numpy(force=True)
    return centred[:, : transform.dimension] / transform.size
