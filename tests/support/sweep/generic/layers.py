"""Convolutions, pools, matrix products and resizing."""

from typing import Any

import numpy as np

from tests.support.sweep.generic.draw import Draw, recipe
from tests.support.sweep.generic.weights import densified, weights_and_bias


class Window:
    """A window that slides over the sizes between batch and channels."""

    def __init__(self, draw: Draw, image: list[int], dilates: bool = True) -> None:
        self.sizes = image[1:-1]
        self.padding = draw.pick("SAME", "VALID")
        self.extent = self._each(draw, (1, 2, 3, 3))
        self.strides = self._each(draw, (1, 1, 1, 2, 2, 3, 4))
        self.dilations = self._each(draw, (1, 1, 1, 1, 2)) if dilates else [1] * len(self.sizes)
        spans = [(extent - 1) * step + 1 for extent, step in zip(self.extent, self.dilations, strict=True)]
        if any(span > size for span, size in zip(spans, self.sizes, strict=True)):
            self.padding = "SAME"
        self._lost = [0 if self.padding == "SAME" else span - 1 for span in spans]

    def _each(self, draw: Draw, choices: tuple[int, ...]) -> list[int]:
        usual = draw.choice(choices)
        return [usual if draw.chance(0.8) else draw.choice(choices) for _ in self.sizes]

    def shrunk(self) -> list[int]:
        return [-((lost - size) // step) for size, lost, step in self._axes()]

    def grown(self) -> list[int]:
        return [(size - 1) * step + lost + 1 if lost else size * step for size, lost, step in self._axes()]

    def _axes(self) -> list[tuple[int, int, int]]:
        return list(zip(self.sizes, self._lost, self.strides, strict=True))

    def options(self, draw: Draw, dilates: bool = True) -> dict[str, Any]:
        fields: dict[str, Any] = {"padding": self.padding, "fused_activation_function": draw.activation()}
        for axis, stride, dilation in zip(
            "dhw"[-len(self.sizes) :], self.strides, self.dilations, strict=True
        ):
            fields[f"stride_{axis}"] = stride
            if dilates:
                fields[f"dilation_{axis}_factor"] = dilation
        return fields


@recipe("CONV_2D", weight=4)
def convolution(draw: Draw) -> None:
    groups, depth = draw.pick(1, 1, 1, 1, 2), draw.size()
    image, channels = draw.image(groups * depth), groups * draw.size()
    window, source = Window(draw, image), draw.operand(image, 0.02)
    weights = weights_and_bias(draw, source, [channels, *window.extent, depth], 0)
    output = draw.output([image[0], *window.shrunk(), channels], shared=False)
    draw.node([source, *weights], [output], "Conv2DOptions", **window.options(draw))


@recipe("DEPTHWISE_CONV_2D", weight=4)
def depthwise(draw: Draw) -> None:
    image, multiplier = draw.image(), draw.pick(1, 1, 1, 2)
    window, source, channels = Window(draw, image), draw.operand(image, 0.02), image[3] * multiplier
    weights = weights_and_bias(draw, source, [1, *window.extent, channels], 3)
    output = draw.output([image[0], *window.shrunk(), channels], shared=False)
    options = {"depth_multiplier": multiplier if draw.chance(0.95) else 0, **window.options(draw)}
    draw.node([source, *weights], [output], "DepthwiseConv2DOptions", **options)


@recipe("TRANSPOSE_CONV", weight=3)
def transposed(draw: Draw) -> None:
    image, channels = draw.image(), draw.size()
    window, source = Window(draw, image, dilates=False), draw.input(image)
    filter, *bias = weights_and_bias(draw, source, [channels, *window.extent, image[3]], 0, optional=True)
    shape = [image[0], *window.grown(), channels]
    operands = [draw.integers(shape, wide=0), filter, source, *(each for each in bias if each >= 0)]
    output = draw.output(shape, shared=False)
    draw.node(operands, [output], "TransposeConvOptions", **window.options(draw, dilates=False))


@recipe("CONV_3D CONV_3D_TRANSPOSE", "FLOAT32")
def convolution_3d(draw: Draw) -> None:
    volume, channels, forward = [1, 4, *draw.image()[1:]], draw.size(), draw.op == "CONV_3D"
    window = Window(draw, volume, dilates=forward)
    filter = draw.operand([*window.extent, *[volume[4], channels][:: 1 if forward else -1]], 0.9)
    shape = [1, *(window.shrunk() if forward else window.grown()), channels]
    operands = (
        [draw.input(volume), filter] if forward else [draw.integers(shape, 0), filter, draw.input(volume)]
    )
    draw.single([*operands, draw.constant([channels])], shape, "Conv3DOptions", **window.options(draw))


@recipe("AVERAGE_POOL_2D MAX_POOL_2D", weight=2)
@recipe("L2_POOL_2D", "FLOAT32")
def pool(draw: Draw) -> None:
    image = draw.image()
    window = Window(draw, image, dilates=False)
    options = {
        "filter_height": window.extent[0],
        "filter_width": window.extent[1],
        **window.options(draw, False),
    }
    draw.single([draw.operand(image)], [image[0], *window.shrunk(), image[3]], "Pool2DOptions", **options)


@recipe("FULLY_CONNECTED", weight=5)
def fully_connected(draw: Draw) -> None:
    shape, units, keep = draw.pick(draw.shape(2, 2), draw.shape(1, 6)), draw.size(), draw.chance(0.4)
    depth = shape[-1] if keep or draw.chance(0.8) else int(np.prod(shape[-2:]))
    source = draw.operand(shape, 0.02)
    weights = weights_and_bias(draw, source, [units, depth], 0, optional=True)
    output = draw.output(
        [*shape[:-1], units] if keep else [int(np.prod(shape)) // depth, units], shared=False
    )
    options = {"keep_num_dims": keep, "asymmetric_quantize_inputs": draw.chance(0.3)}
    draw.node(
        [source, *weights],
        [output],
        "FullyConnectedOptions",
        fused_activation_function=draw.activation(),
        **options,
    )


@recipe("BATCH_MATMUL", "FLOAT32 FLOAT32 INT8 INT16", weight=3)
def batch_matmul(draw: Draw) -> None:
    batch, (rows, depth, columns) = draw.shape(0, 3), (draw.size() for _ in range(3))
    adj_x, adj_y = draw.chance(0.2), draw.chance(0.3)
    left = [*batch, *[rows, depth][:: -1 if adj_x else 1]]
    right = [*draw.broadcastable(batch), *[depth, columns][:: -1 if adj_y else 1]]
    if draw.type == "FLOAT32" and draw.chance(0.25):
        weights = draw.constant(right, "INT8", scales=[0.01], zero_points=[0])
    else:
        weights = draw.operand(right, 0.4, shared=False)
    output = draw.output([*batch, rows, columns], shared=False)
    draw.node([draw.operand(left), weights], [output], "BatchMatMulOptions", adj_x=adj_x, adj_y=adj_y)


@recipe("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", weight=2)
def resize(draw: Draw) -> None:
    image = draw.image()
    corners, centers = draw.pick((False, False), (True, False), (False, True), (False, True))
    factor = draw.pick(1, 2, 2, 3, 4)
    size = [(old - corners) * factor + corners if draw.chance(0.8) else draw.size() for old in image[1:3]]
    options = "ResizeBilinearOptions" if draw.op == "RESIZE_BILINEAR" else "ResizeNearestNeighborOptions"
    operands, shape = [draw.operand(image), draw.integers(size, wide=0)], [image[0], *size, image[3]]
    draw.single(operands, shape, options, align_corners=corners, half_pixel_centers=centers)


@recipe("DENSIFY", "FLOAT32")
def densify(draw: Draw) -> None:
    shape = draw.shape(2, 4)
    operands = [draw.input(shape, "FLOAT32"), densified(draw, shape)]
    draw.graph.node(draw.pick("MUL", "ATAN2"), operands, [draw.output(shape, "FLOAT32")])
