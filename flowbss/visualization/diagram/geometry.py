"""Diagrams lie on a square grid. Lengths are in grid cells, and y increases downwards."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

POINTS_PER_CELL = 8

type Point = tuple[int, int]
EAST, SOUTH, WEST, NORTH = DIRECTIONS = (1, 0), (0, 1), (-1, 0), (0, -1)


class Rect(NamedTuple):
    """A rectangle that includes its boundary."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def corners(self) -> list[Point]:
        return [(self.left, self.top), (self.right, self.bottom)]

    def translate_by(self, x: int, y: int) -> Rect:
        return Rect(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def add_margin(self, margin: int) -> Rect:
        return Rect(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def compute_distance(self, point: Point) -> int:
        """The Manhattan distance to `point`."""
        (left, top, right, bottom), (x, y) = self, point
        horizontal = left - x if x < left else x - right if x > right else 0
        return horizontal + (top - y if y < top else y - bottom if y > bottom else 0)

    def iterate_points(self) -> Iterator[Point]:
        return product(range(self.left, self.right + 1), range(self.top, self.bottom + 1))


def compute_bounds(points: Iterable[Point]) -> Rect:
    xs, ys = zip(*points, strict=True)
    return Rect(min(xs), min(ys), max(xs), max(ys))


def compute_offset(start: Point, end: Point) -> Point:
    return end[0] - start[0], end[1] - start[1]


def simplify_path(path: list[Point]) -> list[Point]:
    """The endpoints and bends of a path of unit steps."""
    bends = [b for a, b, c in zip(path, path[1:], path[2:], strict=False) if a[0] != c[0] and a[1] != c[1]]
    return [path[0], *bends, path[-1]]
