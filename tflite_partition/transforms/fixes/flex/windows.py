"""What convolutions, pools and patches share: the data format, strides, dilations and padding."""

from collections.abc import Sequence

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder
from tflite_partition.transforms.fixes.flex.sizes import Size

_MOST_TAPS = 256


class Window:
    """The attributes of an op that slides over `axes` spatial axes, as they are with the channels last."""

    def __init__(self, b: FlexBuilder, axes: int = 2, strides: Sequence[int] | None = None) -> None:
        self._b, self._rank = b, axes + 2
        is_first = b.attributes.get("data_format", "NHWC") in ("NCHW", "NCDHW")
        self.order = [0, *range(2, self._rank), 1] if is_first else list(range(self._rank))
        self.strides = self.spatial(strides or b.attributes["strides"])
        self.dilations = self.spatial(
            b.attributes.get("dilations") or b.attributes.get("rates") or [1] * self._rank
        )
        self.padding = {"SAME": "SAME", "VALID": "VALID", "EXPLICIT": "VALID"}[b.attributes["padding"]]
        listed = b.attributes.get("explicit_paddings") or [0, 0] * self._rank
        self.widths = [(listed[2 * axis], listed[2 * axis + 1]) for axis in self.order]

    def spatial(self, sizes: Sequence[int]) -> list[int]:
        batch, *spatial, channels = (sizes[axis] for axis in self.order)
        if (batch, channels) != (1, 1):
            raise CannotBuild("its window moves over the batch or the channels, which no builtin's does")
        return spatial

    def channels_last(self, x: Value) -> Value:
        return self._b.transpose(x, self.order)

    def restored(self, x: Value) -> Value:
        return self._b.transpose(x, [self.order.index(axis) for axis in range(self._rank)])

    def options(self, dilated: bool = True) -> dict[str, object]:
        options: dict[str, object] = {"padding": self.padding}
        for axis, stride, dilation in zip("dhw"[5 - self._rank :], self.strides, self.dilations, strict=True):
            options |= {f"stride_{axis}": stride} | ({f"dilation_{axis}_factor": dilation} if dilated else {})
        return options

    def margins(self, x: Value, extents: Sequence[int]) -> Sequence[Sequence[Size]]:
        """The padding of each axis, after which the window stays inside."""
        if self.padding == "VALID":
            return self.widths
        b, widths = self._b, []
        for axis, (extent, stride, gap) in enumerate(
            zip(extents, self.strides, self.dilations, strict=True), 1
        ):
            last = b.binary("FLOOR_MOD", b.sub(b.size(x, axis), 1) if stride > 1 else b.scalar(0), stride)
            total = b.maximum(b.sub((extent - 1) * gap, last), 0)
            widths.append((before := b.binary("FLOOR_DIV", total, 2), b.sub(total, before)))
        return [(0, 0), *widths, (0, 0)]

    def taps(self, padded: Value, axis: int, extent: int) -> list[Value]:
        """For each place in the window along one axis, the elements that pass under it."""
        if extent > _MOST_TAPS:
            raise CannotBuild(f"its window is wider than {_MOST_TAPS}")
        stride, gap = self.strides[axis - 1], self.dilations[axis - 1]
        return [
            self._b.cut(padded, axis, tap * gap, (tap + 1 - extent) * gap or None, stride)
            for tap in range(extent)
        ]
