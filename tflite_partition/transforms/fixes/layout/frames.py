"""Seeing tensors of any rank as tensors of four axes, which every delegate takes."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import prod
from typing import NamedTuple, TypeVar

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Graph, Shape, Value
from tflite_partition.transforms.fixes.layout.rule import sizes, view

RANK = 4
# An axis's kind says how an op treats it. Neighbours of one kind can merge.
FREE = "free"  # the op does the same at each position along it
ALONE = None  # it merges with no other, and stays even if its size is 1

_Item = TypeVar("_Item")
_Groups = list[tuple[int, ...]]


def merged(parts: Iterable[int]) -> int:
    """The size of axes that become one; -1 if it can change."""
    return max(prod(parts), -1)


class Frame(NamedTuple):
    groups: _Groups  # the old axes in each new one
    batch: int = 1  # it is split off the second group, to fill the empty first

    def shape(self, old: Sequence[int]) -> Shape:
        first, second, *rest = (merged(old[axis] for axis in group) for group in self.groups)
        if self.batch > 1 and second > 1:
            first, second = self.batch, second // self.batch
        return first, second, *rest

    def axis(self, old: int) -> int:
        return next(new for new, group in enumerate(self.groups) if old in group)

    def spread(self, by_axis: dict[int, _Item], rest: _Item) -> list[_Item]:
        """An op's parameters for the new axes."""
        return [by_axis.get(group[0], rest) if group else rest for group in self.groups]


class Framer(NamedTuple):
    """Finds frames whose first axis is the model's batch. Unless strict, it settles for another."""

    build: Builder
    is_strict: bool = False
    least_rank: int = 1  # of a slice or a concatenation that needs no frame
    batch: int | None = None  # in place of the model's

    def keeps(self, x: Value, shape: Sequence[int]) -> bool:
        is_natural = tuple(shape) == x.shape and x.is_static and self.least_rank <= x.rank < RANK
        return not self.is_strict and (len(shape) == RANK or is_natural)

    def find(self, shapes: Sequence[Sequence[int]], kinds: Sequence[Hashable]) -> Frame | None:
        """`shapes` have one rank, and the last is the result's."""
        batch = self.batch or model_batch(self.build.graph)
        frames = list(_frames(shapes, kinds, batch))
        fitting = (
            frame
            for frame in frames
            if frame.shape(shapes[-1])[0] == batch and all(frame.shape(s)[0] in (1, batch) for s in shapes)
        )
        return next(fitting, None if self.is_strict or not frames else frames[0])

    def frame(self, shapes: Sequence[Sequence[int]], kinds: Sequence[Hashable]) -> Frame:
        if frame := self.find(shapes, kinds):
            return frame
        raise CannotBuild(f"its axes do not merge into {RANK}{' with the batch first' * self.is_strict}")

    def around(self, shapes: Sequence[Sequence[int]], axis: int) -> Frame:
        """For an op that works along one axis."""
        return self.frame(shapes, [ALONE if each == axis else FREE for each in range(len(shapes[0]))])

    def stepwise(
        self,
        x: Value,
        shape: Sequence[int],
        new_sizes: dict[int, int],
        emit: Callable[[Value, Frame, list[int]], Value],
        kind: Hashable = ALONE,
    ) -> Value:
        """An op that can treat axes one after another, on as many at once as a frame holds.

        `x` has the elements of `shape`. The result is left in its last frame.
        """
        pending = list(new_sizes)
        while pending:
            for count in range(len(pending), 0, -1):
                axes = pending[:count]
                after = [new_sizes[axis] if axis in axes else size for axis, size in enumerate(shape)]
                kinds = [kind if axis in axes else FREE for axis in range(len(shape))]
                if frame := (self.find if count > 1 else self.frame)([shape, after], kinds):
                    x = emit(view(self.build, x, frame.shape(shape)), frame, axes)
                    shape, pending = after, pending[count:]
                    break
        return x


def model_batch(graph: Graph) -> int:
    """A GPU takes the first axis of the first input for it."""
    first = next((value for value in graph.inputs if value), None)
    return sizes(first)[0] if first and sizes(first) else 1


def _frames(shapes: Sequence[Sequence[int]], kinds: Sequence[Hashable], batch: int) -> Iterator[Frame]:
    three = _grouped(shapes, kinds, RANK - 1, 0)
    if three is not None:
        yield Frame([()] * (RANK - len(three)) + three)
    four = _grouped(shapes, kinds, RANK, 1)
    if four and (three is None or (batch != 1 and kinds[four[0][0]] is not ALONE)):
        yield Frame([four[0], *[()] * (RANK - len(four)), *four[1:]])
    if batch > 1 and three and kinds[three[0][0]] is not ALONE:
        firsts = {merged(shape[axis] for axis in three[0]) for shape in shapes} - {1}
        if all(size > 0 and size % batch == 0 for size in firsts):
            yield Frame([(), three[0], *[()] * (RANK - 1 - len(three)), *three[1:]], batch)


def _grouped(
    shapes: Sequence[Sequence[int]], kinds: Sequence[Hashable], most: int, first_merge: int
) -> _Groups | None:
    """As little changes as can, so that neighbouring ops tend to get the same frame."""
    groups: _Groups = [(axis,) for axis in range(len(kinds))]
    for axis, kind in enumerate(kinds):
        if len(groups) > most and kind is not ALONE and all(shape[axis] == 1 for shape in shapes):
            groups.remove((axis,))
    while len(groups) > most:
        for at in [*range(first_merge, len(groups) - 1), 0]:
            if (kind := kinds[groups[at][0]]) is not ALONE and kind == kinds[groups[at + 1][0]]:
                groups[at : at + 2] = [groups[at] + groups[at + 1]]
                break
        else:
            return None
    return groups
