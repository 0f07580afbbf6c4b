"""Render in a process of its own, since VTK ends the one in which it finds no OpenGL."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from register.errors import RegisterError
from register.view.scene import Scene

NO_RENDERING = 3  # the child's exit status; a crash means the same
KILLED = -9
NO_OPENGL = (
    "VTK finds no OpenGL to draw with. On Debian or Ubuntu, install libegl1, libegl-mesa0 and "
    "libgl1-mesa-dri. An .html or .pvd file needs none of them"
)
NO_WINDOW = (
    "there is no display for a window, or it has no OpenGL (on Debian or Ubuntu, install libgl1 "
    "and libglx-mesa0). Open report.html, or write a .png, .gif or .html file"
)


class RenderingError(RegisterError, RuntimeError):
    """This machine cannot draw with OpenGL."""


def render(scene: Scene, path: Path | None = None) -> None:
    """Write a .png or a .gif or, without a path, show a window until it is closed."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if path is None and sys.platform == "linux" and not has_display:
        raise RenderingError(NO_WINDOW)
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((scene, path)),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if done.returncode == 1:  # an exception
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RenderingError(f"drawing failed: {cause}")
    if done.returncode == KILLED:
        raise RenderingError("drawing was killed, perhaps for want of memory")
    if done.returncode:
        raise RenderingError(NO_OPENGL if path else NO_WINDOW)


def _main() -> None:
    from register.view import figures, window

    scene, path = pickle.load(sys.stdin.buffer)
    if path is None:
        shown = window.Window(scene)
        if not shown.on_screen:
            sys.exit(NO_RENDERING)
        shown.plotter.show(title="register")
    elif path.suffix.lower() == ".gif":
        figures.write_gif(scene, path)
    else:
        figures.write_png(scene, path)


if __name__ == "__main__":
    _main()
