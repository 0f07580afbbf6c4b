"""Legacy VTK and VTP files, through VTK's own readers and writers."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from register.errors import ShapeError
from register.shapes.adapters import as_shape, to_dataset, to_polydata
from register.shapes.shape import Shape

_OUTPUT_WINDOW_LOCK = threading.Lock()  # VTK has one output window for the whole process


def read_legacy(path: Path) -> Shape:
    from vtkmodules.vtkIOLegacy import vtkDataSetReader

    reader: Any = vtkDataSetReader()  # its stubs omit that it takes bytes
    # By default only the first array of each kind is read.
    for kind in ("Scalars", "ColorScalars", "Vectors", "Normals", "Tensors", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    reader.SetFileName(str(path))
    content = path.read_bytes()
    if re.match(rb"(?i).*\n.*\n\s*ascii", content):
        # If text ends right after a number, VTK silently leaves the missing values uninitialised.
        reader.SetInputString(content + b"\n")
        reader.ReadFromInputStringOn()
    return _read(reader, "legacy VTK")


def read_xml(path: Path) -> Shape:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    return _read(reader, "VTP")


def write_legacy(shape: Shape, path: Path) -> None:
    from vtkmodules.vtkIOLegacy import vtkDataSetWriter

    writer = vtkDataSetWriter()
    writer.SetFileTypeToBinary()
    writer.SetFileVersion(42)  # tools built on ITK or on VTK 8 cannot read the default, 5.1
    dataset = to_dataset(shape)
    _write(writer, dataset if dataset.n_cells else to_polydata(dataset), path)


def write_xml(shape: Shape, path: Path) -> None:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    _write(vtkXMLPolyDataWriter(), to_polydata(to_dataset(shape)), path)


def _read(reader: Any, format_name: str) -> Shape:
    import pyvista as pv

    with _complaints() as complaints:
        reader.Update()
    if complaints:
        # The pipeline's own "Algorithm ... returned failure" adds nothing to a cause.
        cause = "" if complaints[0].startswith("Algorithm") else f" ({complaints[0]})"
        raise ShapeError(f"cut short, damaged or not a {format_name} file{cause}")
    with _complaints() as complaints:
        shape = as_shape(pv.wrap(reader.GetOutput()))
    if complaints:
        raise ShapeError(f"the cells are damaged ({complaints[0]})")
    return shape


def _write(writer: Any, dataset: Any, path: Path) -> None:
    writer.SetFileName(str(path))
    writer.SetInputData(dataset)
    with _complaints() as complaints:
        succeeded = writer.Write()
    if complaints or not succeeded:
        raise OSError(complaints[0] if complaints else "VTK gave no reason")


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """Collect, by the end of the block, the errors and warnings that VTK would have printed.

    VTK raises nothing, and reports a truncated file with no more than a warning.
    """
    import pyvista as pv
    from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow

    complaints: list[str] = []
    window = vtkStringOutputWindow()
    with _OUTPUT_WINDOW_LOCK, pv.vtk_verbosity("off"):
        previous = vtkOutputWindow.GetInstance()
        vtkOutputWindow.SetInstance(window)
        try:
            yield complaints
        finally:
            vtkOutputWindow.SetInstance(previous)
    output = window.GetOutput()  # bytes, if a message quotes binary data
    text = output.decode(errors="replace") if isinstance(output, bytes) else output
    # A message is "ERROR: In file.cxx, line 12", and then "vtkClass (address): cause".
    for cause in re.findall(r", line \d+\n(?:vtk\w+ ?\(\w+\): )?(.*)", text):
        cause = re.split(r"(?i) for file:", cause)[0]
        complaints.append("".join(filter(str.isprintable, cause)).strip()[:120])
