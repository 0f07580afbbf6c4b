"""A shape as a data term sees it: mass at points, with no order and no cells."""

from dataclasses import dataclass

import torch
from torch import Tensor

from register.errors import ShapeError
from register.shapes.shape import Shape


@dataclass(frozen=True, eq=False)
class Measure:
    """Weighted points.

    Attributes
    ----------
    points : (N, D)
    weights : (N,)
    directions : (N, D) or None
        Unit normals of a surface in 3-D or a curve in 2-D; unit tangents of a curve in 3-D.
    features : (N, F) or None
        Values that matching points should share, in standard deviations.
    landmarks : (K, D) or None
        Points whose row k belongs with row k of the other measure's.
    """

    points: Tensor
    weights: Tensor
    directions: Tensor | None = None
    features: Tensor | None = None
    landmarks: Tensor | None = None

    @classmethod
    def of(cls, shape: Shape, *, oriented: bool = False, normalise: bool = True) -> "Measure":
        """Weigh a mesh by area, curves by length, and points equally, times the shape's weights.

        The mass sits on the vertices or, if `oriented`, at the centres of the cells, whose
        winding gives the directions. It sums to one unless `normalise` is off.
        """
        points, cells = torch.tensor(shape.points), torch.tensor(shape.cells)
        density = None if shape.weights is None else torch.tensor(shape.weights)
        masses, directions = cell_geometry(edges_of(points, cells))
        if oriented:
            points = points[cells].mean(1)
            masses = masses if density is None else masses * density[cells].mean(1)
        else:
            masses, directions = onto_vertices(masses, cells, len(points)), None
            masses = masses if density is None else masses * density
        if not masses.sum() > 0:
            raise ShapeError("the shape has no mass: its cells have no area or length")
        return cls(points, masses / masses.sum() if normalise else masses, directions)

    def to(self, device: torch.device) -> "Measure":
        parts = {name: part.to(device) for name, part in vars(self).items() if part is not None}
        return Measure(**parts)

    @property
    def centroid(self) -> Tensor:
        weights = self.weights.detach().double()
        total = weights[..., None, :] @ self.points.detach().double()  # any batch axis comes first
        return total[..., 0, :] / weights.sum(-1, keepdim=True)

    @property
    def size(self) -> float:
        """Four times the RMS radius: near the bounding box's diagonal, but the same in any pose."""
        weights = self.weights.detach().double()
        squares = (self.points.detach() - self.centroid).square().sum(1)
        return 4 * float(weights @ squares / weights.sum()) ** 0.5


def edges_of(points: Tensor, cells: Tensor) -> Tensor:
    """Return the edges at each simplex's first corner, (C, k, D), with C contiguous in memory."""
    ends = cells.T.flatten()
    corners = points.T.contiguous().gather(1, ends.expand(points.shape[1], -1))
    corners = corners.unflatten(1, cells.T.shape)
    return (corners[:, 1:] - corners[:, :1]).permute(2, 1, 0)


def cell_geometry(edges: Tensor) -> tuple[Tensor, Tensor | None]:
    """Return the masses and directions of simplices, from the (C, k, D) edges at one corner.

    Points, and triangles that fill part of the plane, have no direction.
    """
    match edges.shape[1:]:
        case (0, _):
            return edges.new_ones(len(edges)), None
        case (2, 2):
            u, v = edges.permute(1, 2, 0)
            return (u[0] * v[1] - u[1] * v[0]).abs() / 2, None
        case (2, 3):
            u, v = edges.permute(1, 2, 0)
            vectors = torch.stack([u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)]) / 2
        case (1, 2):
            vectors = torch.stack([edges[:, 0, 1], -edges[:, 0, 0]])
        case _:
            vectors = edges[:, 0].T
    squares = vectors.square().sum(0)
    lengths = squares.clamp(min=torch.finfo(squares.dtype).tiny).sqrt()
    return lengths * (squares > 0), (vectors / lengths).T


def onto_vertices(values: Tensor, cells: Tensor, count: int) -> Tensor:
    """Share each cell's value, (C, …), equally among its corners."""
    return sum(totals_by(corner, values, count) for corner in cells.T) / cells.shape[1]  # type: ignore[return-value]


def totals_by(labels: Tensor, values: Tensor, count: int) -> Tensor:
    """Add up the rows of (N,) or (N, E) values that share a label, (N,), below `count`."""
    across = values.movedim(0, -1).contiguous()  # torch scatters whole rows far more slowly
    totals = values.new_zeros(*values.shape[1:], count)
    return totals.scatter_add_(-1, labels.expand_as(across), across).movedim(-1, 0).contiguous()


def unit(vectors: Tensor) -> Tensor:
    """Scale rows to length one; zero rows stay zero."""
    return torch.nn.functional.normalize(vectors, dim=-1, eps=1e-30)
