"""Make the animation in the README: the starfish on its way to its target."""

from pathlib import Path

import register

DATA = Path(__file__).parents[1] / "data"

result = register.fit(DATA / "source.vtk", DATA / "target.vtk")
result.plot("starfish.gif", colour="correspondence", force=True)
