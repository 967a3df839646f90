"""Generic cases pushed to extremes of scale, rank and size, where a claimed node may fail to build."""

from collections.abc import Collection, Iterator
from typing import Any

from tests.support.sweep.case import Case
from tests.support.sweep.generic.draw import RECIPES, Draw

_SCALES = (0.0, 1e-40, 1e-30, 1e-12, 1e-8, 1e-6, 1e-5, 1e-4, 2**-8, 2**-7, 0.5, 1, 7, 100, 1e4, 1e12, 1e30)
_ZERO_POINTS = (-129, -128, -1, 0, 1, 8, 127, 128, 255, 256)
_BIAS_AT = {
    "CONV_2D": (0, 2),
    "DEPTHWISE_CONV_2D": (0, 2),
    "FULLY_CONNECTED": (0, 2),
    "TRANSPOSE_CONV": (2, 3),
}


class _ExtremeDraw(Draw):
    def __init__(self, name: str, op: str) -> None:
        super().__init__(name, op, RECIPES[op].types, quantized=False)
        if "INT8" in RECIPES[op].types and self.chance(0.5):
            self.type = self.pick("INT8", "INT8", "UINT8")
        self._rare_size = self.pick(None, None, None, 0, 0, 257)
        self._is_deep = self.chance(0.2)

    def size(self) -> int:
        if self._rare_size is None or self.chance(0.6):
            return super().size()
        size, self._rare_size = self._rare_size, None  # once, so that constants stay small
        return size

    def shape(self, least: int = 0, most: int = 7) -> list[int]:
        if self._is_deep and most >= 5:
            return [self.pick(1, 2) for _ in range(self.pick(6, 7, 8))]
        return super().shape(least, most)

    def image(self, channels: int | None = None) -> list[int]:
        shape = super().image(channels)
        if self.chance(0.2):
            # Not the batch: with none, XNNPACK gives the output whatever sizes its stack holds.
            shape[self.pick(1, 2)] = self.pick(0, 1, 1, 2, 300)
        return shape

    def requantize(self) -> None:
        quantized = [each.quantization for each in self.graph.tensors if _is_affine(each)]
        for parameters in self.sample(quantized, min(len(quantized), self.pick(0, 1, 1, 2))):
            if self.chance(0.7):
                scales = list(parameters.scale)
                scales[self.randrange(len(scales))] = self.choice(_SCALES)
                parameters.scale = scales
            else:
                parameters.zeroPoint = [self.choice(_ZERO_POINTS)] * len(parameters.scale)
        if self.op in _BIAS_AT:
            self._rescale_bias(*_BIAS_AT[self.op])

    def _rescale_bias(self, input_position: int, position: int) -> None:
        """The CPU kernels want the product of the other two scales."""
        inputs = self.graph.operators[-1].inputs
        if len(inputs) > position and inputs[position] >= 0:
            source, weights, bias = (self.graph.tensors[inputs[at]] for at in (input_position, 1, position))
            if all(map(_is_affine, (source, weights, bias))):
                scales = [source.quantization.scale[0] * each for each in weights.quantization.scale]
                if len(scales) == len(bias.quantization.scale) and max(scales) < 1e38:
                    bias.quantization.scale = scales


def _is_affine(tensor: Any) -> bool:
    return tensor.quantization is not None and tensor.quantization.scale is not None


def extreme_cases(seed: int, count: int, ops: Collection[str] = ()) -> Iterator[Case]:
    """A case depends only on its name, OP/extreme/SEED/NUMBER."""
    for op, recipe in sorted(RECIPES.items()):
        for number in range(count * recipe.weight) if not ops or op in ops else ():
            name = f"{op}/extreme/{seed}/{number}"
            draw = _ExtremeDraw(name, op)
            try:
                recipe.build(draw)
            except (ValueError, ZeroDivisionError, IndexError):  # the recipe has no case of that size
                continue
            draw.requantize()
            yield Case(name, draw.builder.pack())
