"""A scene in a window, with the controls that a page has."""

from functools import partial

import pyvista as pv

from register.view.colours import INK
from register.view.scene import Scene
from register.view.stage import Stage

ROW = 28  # pixels


class Window(Stage):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene, (640, 720), off_screen=False)
        plotter = self.plotter
        plotter.camera.parallel_scale *= 1.3  # to leave room for the controls below
        plotter.camera.SetWindowCenter(0, -0.14)
        for index, panel in enumerate(scene.panels):
            plotter.subplot(0, index)
            plotter.add_text(panel.title, position="upper_edge", font_size=12, color=INK)
        for row, slider in enumerate(scene.sliders):
            height = 0.09 + 0.12 * row
            plotter.add_slider_widget(
                partial(self.slide, slider.name),
                (slider.low, slider.high),
                value=slider.value,
                title=slider.name,
                pointa=(0.1, height),
                pointb=(0.9, height),
                color=INK,
                style=None,
                title_height=0.02,
                slider_width=0.025,
                tube_width=0.004,
                fmt="%.2f",
                interaction_event="always",
            )
        plotter.subplot(0, 0)
        for row, layer in enumerate(reversed(scene.switches)):
            self._button(partial(self.switch, layer.name), layer.shown, 10, row, layer.colour)
            self._label(layer.name, 10, row)
        self.choices = [*scene.colourings, None]
        if scene.colourings:
            self._button(lambda _: self.next_colouring(), True, 180, 0, INK)
            self._label("Next colouring", 180, 0)
            self._draw_bar()
        if scene.flat:
            plotter.enable_image_style()

    @property
    def on_screen(self) -> bool:
        """Where the display does not answer, VTK turns to a window that nobody can see."""
        return not any(kind in self.plotter.render_window.GetClassName() for kind in ("EGL", "OSO"))

    def slide(self, name: str, value: float) -> None:
        self.setting[name] = value
        self.update()

    def switch(self, name: str, on: bool) -> None:
        self.shown = self.shown | {name} if on else self.shown - {name}
        self.update()

    def next_colouring(self) -> None:
        self.colouring = self.choices[(self.choices.index(self.colouring) + 1) % len(self.choices)]
        self._draw_bar()
        self.update()

    def _draw_bar(self) -> None:
        plotter, colouring = self.plotter, self.colouring
        plotter.subplot(0, 0)
        for title in list(plotter.scalar_bars.keys()):
            plotter.remove_scalar_bar(title)
        label = colouring.label if colouring else ""
        plotter.add_text(
            label, position=(180, 10 + 3 * ROW), font_size=8, color=INK, name="colouring"
        )
        if colouring and colouring.ramp:
            mapper = pv.DataSetMapper(pv.PolyData())
            mapper.lookup_table = pv.LookupTable(values=colouring.table())
            mapper.scalar_range = colouring.low, colouring.high
            place = {"position_x": 0.3, "position_y": 0.06, "width": 0.6, "height": 0.06}
            plotter.add_scalar_bar(
                mapper=mapper, n_labels=3, fmt="%.3g", color=INK, label_font_size=14, **place
            )

    def _button(self, act: object, on: bool, left: int, row: int, colour: str) -> None:
        self.plotter.add_checkbox_button_widget(
            act,
            value=on,
            position=(left, 10 + ROW * row),
            size=20,
            border_size=2,
            color_on=colour,
            color_off="white",
        )

    def _label(self, words: str, left: int, row: int) -> None:
        self.plotter.add_text(words, position=(left + ROW, 10 + ROW * row), font_size=8, color=INK)
