"""A small file in each format, written by hand or by the format's own library, with extras."""

import json
import struct

import nibabel as nib
import nrrd
import numpy as np
import pyvista as pv
import trimesh

from register.errors import FileError
from register.io import read

# A pyramid, whose square base is one polygon where the format allows.
POINTS = np.array([[0.0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0], [1, 1, 3]])
SIDES = [[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]
FACES = [[0, 3, 2, 1], *SIDES]
TRIANGLES = np.array([[0, 3, 2], [0, 2, 1], *SIDES], np.int32)
ROWS = [" ".join(map(str, point)) for point in POINTS]
OBLIQUE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -20], [0, 0, 1, 5], [0, 0, 0, 1]])

OBJ = (
    "# SPACE=LPS\nmtllib a b.mtl\no pyramid\n"
    + "".join(f"v {row} 1 0.5 0\n" for row in ROWS)
    + "vt 0 0\nvt 0.25 1\nvn 0 0 -1\nvn 0 -1 0\n"
    + "usemtl 100%\nf 1/1/1 4/2/1 3/1/1 2/2/1\ng sides\nf 1//2 2//2 -1//2\nf 2/1 3/2 5/1\nl 1 5 3\n"
)
OFF = (
    "COFF\n5 5 8\n"
    + "".join(f"{row} 255 9 0 255\n" for row in ROWS)
    + "4 0 3 2 1 1.0 0.5 0.0\n"
    + "".join(f"3 {a} {b} {c}\n" for a, b, c in SIDES)
)
PLY_HEADER = (
    "ply\nformat {} 1.0\ncomment TextureFile skin.png\ncomment SPACE=RAS\nelement vertex 5\n"
    "property float x\nproperty float y\nproperty float z\nproperty uchar part\n"
    "element face 2\nproperty list uchar int vertex_indices\nproperty list uchar float texcoord\n"
    "property float nx\nproperty float ny\nproperty float nz\n"
    "element camera 1\nproperty double focal\nend_header\n"
)
PLY_FACES = [4, *FACES[0], 8, *np.arange(8) / 8, 0, 0, -1], [3, *SIDES[0], 0, 0, -1, 0]
FCSV = (
    "# Markups fiducial file version = 5.6\n# CoordinateSystem = 0\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    'p7,1,2,3,0,0,0,1,1,0,1,"nose, tip",Zoë,scan\r,2,0\np9,4,5,6.5,0,0,0,1,0,1,1,007,,\r,2,0\n'
)
POINT = {
    "id": "p7",
    "label": "nose",
    "position": [1, 2, 3],
    "orientation": [1, 0, 0, 0, 1, 0, 0, 0, 1],
}
MARKUPS = {
    "markups": [
        {"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": [POINT], "display": {}},
        {"type": "Curve", "coordinateSystem": "LPS", "controlPoints": [POINT]},
    ]
}
VOLUME = {
    "head": [2, 0, 20],
    "valid": "1",
    "filename": "orig.mgz",
    "volume": [256, 256, 256],
    "voxelsize": [1, 1, 1],
    "xras": [-1, 0, 0],
    "yras": [0, 0, -1],
    "zras": [0, 1, 0],
    "cras": [5.5, -18, 2],
}


def write_all(folder):
    """Return the path of each file, by its name."""
    text_rows = [f"{row} 7" for row in ROWS] + [" ".join(map(str, face)) for face in PLY_FACES]
    texts = {
        "a.obj": OBJ,
        "a.off": OFF,
        "text.ply": PLY_HEADER.format("ascii") + "\n".join([*text_rows, "35.5\n"]),
        "a.fcsv": FCSV,
        "a.mrk.json": json.dumps(MARKUPS),
        "a.csv": 'Skull 1\nlabel;x;y;z\n"a;b";1,5;2;3\nc;4;5;6\n',
        "a.xyz": "".join(f"{row} 0 0 1 20\n" for row in ROWS),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    (folder / "binary.ply").write_bytes(
        PLY_HEADER.format("binary_big_endian").encode()
        + b"".join(struct.pack(">3fB", *point, 7) for point in POINTS)
        + struct.pack(">B4iB11f" + "B3iB3f" + "d", *PLY_FACES[0], *PLY_FACES[1], 35.5)
    )
    np.save(folder / "a.npy", POINTS)
    _write_meshes(folder)
    _write_brain_files(folder)
    return {path.name: path for path in sorted(folder.iterdir())}


def refusal(path):
    """Return the cause for which a file is refused, in one line that starts with its name."""
    try:
        read(path)
    except FileError as error:
        assert str(error).startswith(f"{path}: ") and str(error).isprintable()
        return str(error).removeprefix(f"{path}: ")
    return ""


def _write_meshes(folder):
    mesh = pv.PolyData.from_irregular_faces(POINTS, FACES).compute_normals()
    mesh.cell_data["part"] = np.arange(5)
    mesh.active_texture_coordinates = POINTS[:, :2] / 2
    mesh.save(folder / "text.vtk", binary=False)
    mesh.save(folder / "binary.vtk")
    mesh.save(folder / "a.vtp")
    grid = pv.UnstructuredGrid({pv.CellType.PYRAMID: np.arange(5)[None]}, POINTS)
    grid.cell_data["part"] = [3]
    grid.save(folder / "a.vtu", binary=False)
    solid = trimesh.Trimesh(POINTS, TRIANGLES, process=False)
    solid.export(folder / "binary.stl")
    solid.export(folder / "text.stl", "stl_ascii")
    scene = trimesh.Scene()
    scene.add_geometry(solid, transform=OBLIQUE)
    scene.export(folder / "a.glb")


def _write_brain_files(folder):
    array = nib.gifti.GiftiDataArray
    surface = nib.GiftiImage(meta=nib.gifti.GiftiMetaData(Subject="S1"))
    surface.darrays = [
        array(POINTS.astype(np.float32), "pointset", meta={"VolGeomC_R": "5.5"}),
        array(TRIANGLES, "triangle"),
        array(np.int32([1, 1, 0, 0, 1]), "label", meta={"Name": "parcels"}),
    ]
    surface.labeltable.labels.append(nib.gifti.GiftiLabel(1, 1, 0, 0, 1))
    surface.labeltable.labels[0].label = "insula"
    nib.save(surface, folder / "a.gii")
    nib.save(surface, folder / "a.gii.gz")
    nib.freesurfer.write_geometry(folder / "lh.white", POINTS, TRIANGLES, "by a test", VOLUME)

    lines = nib.streamlines.Tractogram([POINTS[:3], POINTS[3:]], affine_to_rasmm=np.eye(4))
    nib.streamlines.save(lines, folder / "a.tck", header={"step_size": "0.5"})
    lines.data_per_point["fa"] = [np.ones((3, 1)), np.zeros((2, 1))]
    lines.data_per_streamline["bundle"] = [[4], [5]]
    header = {"voxel_to_rasmm": OBLIQUE, "voxel_sizes": [1.5, 2, 1], "voxel_order": "ALS"}
    nib.streamlines.save(lines, folder / "a.trk", header=header | {"dimensions": [9, 8, 7]})

    voxels = np.pad(np.ones((2, 2, 2), np.uint8), 1)
    for name in ("a.nii", "a.nii.gz"):
        nib.save(nib.Nifti1Image(voxels, OBLIQUE), folder / name)
    nib.save(nib.MGHImage(voxels, OBLIQUE), folder / "a.mgz")
    nrrd.write(str(folder / "a.nrrd"), voxels, {"space": "LPS", "space directions": np.eye(3)})
