"""Legacy VTK, VTP and VTU files, through VTK's own readers and writers."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from register.errors import ShapeError
from register.io import vtk_claims
from register.io.frames import frame_in, statement
from register.io.guards import check_points, damaged, parsing, printable
from register.io.precision import may_have_lost_digits
from register.shapes.adapters import SPACE, as_shape, to_dataset
from register.shapes.shape import Shape
from register.shapes.vtk_cells import to_polydata

_OUTPUT_WINDOW_LOCK = threading.Lock()  # VTK has one output window for the whole process


def read_legacy(path: Path) -> Shape:
    content = path.read_bytes()
    vtk_claims.check_legacy(content)
    shape = _read_legacy(path, content)
    if vtk_claims.is_text(content) and may_have_lost_digits(shape.points):
        shape = _read_legacy(path, re.sub(rb"(?i)(\n *points +\d+ +)float", rb"\1double", content))
    title = b"".join(content[:1024].split(b"\n")[1:2])
    return replace(shape, frame=frame_in(title) or shape.frame)


def _read_legacy(path: Path, content: bytes) -> Shape:
    from vtkmodules.vtkIOLegacy import vtkDataSetReader

    reader: Any = vtkDataSetReader()  # its stubs omit that it takes bytes
    # By default only the first array of each kind is read.
    for kind in ("Scalars", "ColorScalars", "Vectors", "Normals", "Tensors", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    reader.SetFileName(os.fsencode(path))
    if vtk_claims.is_text(content):
        # If text ends right after a number, VTK silently leaves the missing values uninitialised.
        reader.SetInputString(content + b"\n")
        reader.ReadFromInputStringOn()
    return _read(reader, "a legacy VTK")


def read_vtp(path: Path) -> Shape:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    return _read_xml(vtkXMLPolyDataReader(), path, "a VTP")


def read_vtu(path: Path) -> Shape:
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

    return _read_xml(vtkXMLUnstructuredGridReader(), path, "a VTU")


def write_legacy(shape: Shape, path: Path) -> None:
    from vtkmodules.vtkIOLegacy import vtkDataSetWriter

    writer = vtkDataSetWriter()
    writer.SetFileTypeToBinary()
    writer.SetFileVersion(42)  # tools built on ITK or on VTK 8 cannot read the default, 5.1
    writer.SetHeader(statement(shape))
    dataset = to_dataset(shape)
    dataset.GetFieldData().RemoveArray(SPACE)  # here the title says it
    _write(writer, dataset if dataset.n_cells else to_polydata(dataset), path)


def write_vtp(shape: Shape, path: Path) -> None:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    _write_xml(vtkXMLPolyDataWriter(), to_polydata(to_dataset(shape)), path)


def write_vtu(shape: Shape, path: Path) -> None:
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

    dataset = to_dataset(shape)
    grid = dataset.cast_to_unstructured_grid()
    grid.GetFieldData().DeepCopy(dataset.GetFieldData())
    _write_xml(vtkXMLUnstructuredGridWriter(), grid, path)


def _read_xml(reader: Any, path: Path, kind: str) -> Shape:
    vtk_claims.check_xml(path.read_bytes())
    reader.SetFileName(os.fsencode(path))
    return _read(reader, kind)


def _write_xml(writer: Any, dataset: Any, path: Path) -> None:
    writer.SetCompressionLevel(1)  # coordinates hardly compress, however long one tries
    _write(writer, dataset, path)


def _read(reader: Any, kind: str) -> Shape:
    import pyvista as pv

    with parsing(kind), _complaints() as complaints:
        reader.Update()
    if complaints:
        # The pipeline's own "Algorithm ... returned failure" adds nothing to a cause.
        raise damaged(kind, "" if complaints[0].startswith("Algorithm") else complaints[0])
    with parsing(kind), _complaints() as complaints:
        check_points(reader.GetOutput().GetNumberOfPoints())
        _mend_names(reader.GetOutput())
        shape = as_shape(pv.wrap(reader.GetOutput()))
    if complaints:
        raise ShapeError(f"the cells are damaged ({complaints[0]})")
    return shape


def _mend_names(dataset: Any) -> None:
    """VTK gives bytes for the name of an array that is not UTF-8, which PyVista cannot use."""
    for data in (dataset.GetPointData(), dataset.GetCellData(), dataset.GetFieldData()):
        for array in map(data.GetAbstractArray, range(data.GetNumberOfArrays())):
            if isinstance(array.GetName(), bytes):
                array.SetName(array.GetName().decode(errors="replace"))


def _write(writer: Any, dataset: Any, path: Path) -> None:
    from vtkmodules.vtkCommonMisc import vtkErrorCode

    writer.SetFileName(os.fsencode(path))
    writer.SetInputData(dataset)
    with _complaints() as complaints:
        succeeded = writer.Write()
    if complaints or not succeeded:
        code = writer.GetErrorCode()
        if code == vtkErrorCode.OutOfDiskSpaceError:
            raise OSError("the disk is full")
        reason = vtkErrorCode.GetStringFromErrorCode(code)
        raise OSError(complaints[0] if complaints and not code else reason)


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
        complaints.append(printable(re.split(r"(?i) for file:", cause)[0]))
