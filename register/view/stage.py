"""Draw a scene's panels with PyVista. Only `child` should import this."""

from typing import Any

import numpy as np
import pyvista as pv
from vtkmodules.vtkRenderingCore import vtkPolyDataMapper

from register.view.camera import Camera
from register.view.colours import Colouring
from register.view.scene import Layer, Scene

CELL_KINDS = {1: "verts", 2: "lines", 3: "faces"}
HOOKS = "//VTK::Color::Dec", "//VTK::Color::Impl"
# Weave a plaid from the place where each point started, as `painter.js` does.
CHECKS = {
    "Vertex": ("in vec3 rest; out vec3 cube;", "cube = rest;"),
    "Fragment": (
        "in vec3 cube;",
        "vec3 sides = sign(sin(3.14159 * cube));"
        "float shade = 0.79 + 0.07 * (sides.x + sides.y + sides.z);"
        "ambientColor *= shade; diffuseColor *= shade;",
    ),
}


class Stage:
    """A plotter with one viewport for each panel. Change the choices, and then call `update`."""

    def __init__(self, scene: Scene, panel_size: tuple[int, int], *, off_screen: bool) -> None:
        self.scene, self.camera = scene, Camera.of(scene)
        self.setting = scene.setting
        self.colouring: Colouring | None = scene.colourings[0] if scene.colourings else None
        self.shown = {layer.name for layer in scene.layers if layer.shown}
        self.radius = float(np.linalg.norm(self.camera.extent))
        self.bold = (panel_size[0] * panel_size[1]) ** 0.5 / 450
        self.actors: dict[tuple[int, Layer], Any] = {}
        self.poses: dict[tuple[int, Layer], object] = {}  # what each actor shows now

        (width, height), count = panel_size, len(scene.panels)
        self.plotter: Any = pv.Plotter(
            shape=(1, count),
            window_size=[width * count, height],
            off_screen=off_screen,
            border=False,
            lighting="none",
        )
        self.plotter.set_background("white")
        if off_screen:  # pictures are drawn large and reduced, which is cheaper
            self.plotter.disable_anti_aliasing()
        for direction, strength in (((-0.45, 0.6, 0.75), 0.46), ((0, 0, 1), 0.25)):
            self.plotter.add_light(
                pv.Light(position=direction, light_type="camera light", intensity=strength)
            )
        self.plotter.link_views()
        self.plotter.camera_position = [(0, 0, 4), (0, 0, 0), (0, 1, 0)]
        self.plotter.camera.parallel_projection = True
        across, up, _ = self.camera.extent / self.radius
        self.plotter.camera.parallel_scale = max(up, across * height / width)
        self.plotter.camera.AddObserver("ModifiedEvent", self._set_back)
        self.update()

    def update(self) -> None:
        for index, panel in enumerate(self.scene.panels):
            setting = {**self.setting, **panel.fixed}
            colouring = None if panel.plain else self.colouring
            for layer in self.scene.layers:
                wanted = layer.name in self.shown and layer.name not in panel.without
                visible = wanted and layer.exists_at(setting)
                pose = colouring, [setting[name] for name in layer.motions]
                if visible and self.poses.get((index, layer)) != pose:
                    self._pose(index, layer, layer.at(setting), colouring)
                    self.poses[index, layer] = pose
                if (index, layer) in self.actors:
                    self.actors[index, layer].visibility = visible
        self.plotter.camera.clipping_range = (0.1, 8)
        self._set_back()

    def picture(self) -> np.ndarray:
        self.update()
        self.plotter.render()
        return self.plotter.screenshot(return_img=True)

    def _pose(
        self, index: int, layer: Layer, points: np.ndarray, colouring: Colouring | None
    ) -> None:
        placed = self.camera.placed(points) / self.radius
        if self.scene.flat:  # later layers lie on top
            placed[:, 2] = 0.01 * self.scene.layers.index(layer) / len(self.scene.layers)
        if (index, layer) not in self.actors:
            self.actors[index, layer] = self._add(index, layer, placed)
        mesh = self.actors[index, layer].GetMapper().GetInput()
        mesh.points = placed
        mesh["colour"][:] = layer.painted(colouring)
        if layer.cells.shape[1] == 3:
            side = layer.checks(colouring)
            mesh["rest"][:] = self.camera.placed(layer.points) / side + 1e-3 if side else 0.5
            bare = pv.PolyData.from_regular_faces(placed, layer.cells)
            mesh.point_data.active_normals = bare.point_normals

    def _set_back(self, *event: object) -> None:
        away = np.array(self.plotter.camera.direction)
        for (_, layer), actor in self.actors.items():
            actor.position = layer.setback * away

    def _add(self, index: int, layer: Layer, points: np.ndarray) -> Any:
        corners, flat = layer.cells.shape[1], self.scene.flat
        cells: Any = {CELL_KINDS[corners]: pv.CellArray.from_regular_cells(layer.cells)}
        mesh = pv.PolyData(points, **cells)
        mesh["colour"], mesh["rest"] = layer.painted(None), np.zeros(points.shape, np.float32)
        mapper = vtkPolyDataMapper()  # PyVista's own mapper passes no arrays on to shaders
        mapper.SetInputData(mesh)
        mapper.SetColorModeToDirectScalars()
        look = pv.Property(
            interpolation="phong",
            opacity=(0.25 if corners == 3 else 0.5) if layer.ghost else 1.0,
            ambient=1.0 if flat else 0.38,
            diffuse=0.0 if flat else 1.0,
            point_size=layer.width * self.bold,
            line_width=layer.width * self.bold,
            render_points_as_spheres=corners == 1,
            render_lines_as_tubes=corners == 2 and not flat,
        )
        actor = pv.Actor(mapper, look)
        if corners == 3:
            mapper.MapDataArrayToVertexAttribute("rest", "rest", 0, -1)
            for kind, parts in CHECKS.items():
                add = getattr(actor.GetShaderProperty(), f"Add{kind}ShaderReplacement")
                for hook, code in zip(HOOKS, parts, strict=True):
                    add(hook, True, f"{hook}\n{code}\n", False)
        self.plotter.renderers[index].add_actor(actor, render=False)
        return actor
