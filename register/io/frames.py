"""3D Slicer's way to state a frame in the title or a comment of a mesh file: `SPACE=LPS`."""

import re

from register.shapes.shape import Frame, Shape


def frame_in(text: bytes) -> Frame | None:
    match = re.search(rb"SPACE=(LPS|RAS)", text)
    return None if match is None else "LPS" if match[1] == b"LPS" else "RAS"


def statement(shape: Shape) -> str:
    return "register output" + (f" SPACE={shape.frame}" if shape.frame else "")
