"""Binary glTF scenes, through trimesh: every mesh, where its nodes place it."""

import io
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from register.errors import ShapeError
from register.io.guards import check_claim, check_points, parsing
from register.shapes.shape import Shape

_COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}


def read(path: Path) -> Shape:
    import trimesh

    content = path.read_bytes()
    with parsing("a GLB"):
        _check(content)
        scene: Any = trimesh.load(
            io.BytesIO(content), "glb", force="scene", process=False, skip_materials=True
        )
        placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
        meshes = [(matrix, scene.geometry[name]) for matrix, name in placed]
        check_points(sum(len(mesh.vertices) for _, mesh in meshes))
        points, triangles, start = [np.empty((0, 3))], [np.empty((0, 3), np.int64)], 0
        for matrix, mesh in meshes:
            part = Shape(mesh.vertices, np.asarray(getattr(mesh, "faces", [])))
            points.append(trimesh.transform_points(part.points, matrix))
            is_mirrored = np.linalg.det(matrix) < 0
            triangles.append(start + part.triangles[:, :: -1 if is_mirrored else 1])
            start += len(part.points)
    return Shape(np.concatenate(points), np.concatenate(triangles))


def _check(content: bytes) -> None:
    """Refuse what trimesh would read as zeros, or would never finish."""
    magic, _, length, json_length = struct.unpack_from("<4s3I", content)
    if magic != b"glTF":
        raise ShapeError("this is not a GLB file")
    check_claim(length, "bytes", len(content))
    header = json.loads(content[20 : 20 + json_length])
    if _COMPRESSIONS & set(header.get("extensionsRequired", [])):
        raise ShapeError("the meshes are compressed; export them without Draco or meshopt")
    for accessor in header.get("accessors", []):
        check_claim(accessor["count"], "values", len(content))
    nodes = header.get("nodes", [])
    children = [child for node in nodes for child in node.get("children", [])]
    if len(set(children)) < len(children):
        raise ShapeError("a node of the scene has two parents")
