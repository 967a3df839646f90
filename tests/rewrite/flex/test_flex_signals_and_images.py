import numpy as np

from tests.support.fixing import make_model, tensor
from tests.support.flex_cases import case, check, check_model, each_case, fed, ints, weights, x

IMAGE = x(2, 5, 7, 3)
GRIDS = ({}, {"align_corners": True}, {"half_pixel_centers": True})
BOXES = fed([[0.0, 0.0, 1.0, 1.0], [0.8, 0.1, 0.2, 0.7], [-0.3, 0.5, 0.6, 1.4]])
TIED_SCORES = fed(weights(30, low=0, high=1).round(1))


def boxes(*shape):
    corner = weights(*shape, 2, low=-0.1, high=0.7)
    return fed(np.concatenate([corner, corner + weights(*shape, 2, low=0.2, high=0.5)], -1))


def spectrum(*shape):
    return x(*shape, type="complex64")


CASES = [
    *(case(op, fed(weights(4, 9, 3, low=0, high=1).round(1))) for op in ("RGBToHSV", "HSVToRGB")),
    *(
        case("AudioSpectrogram", x(100, 2), window_size=size, stride=7, magnitude_squared=size == 32)
        for size in (20, 32)
    ),
    case("Mfcc", x(1, 4, 129, low=0), 16000, needs_pin=True),
    case(
        "Mfcc",
        x(2, 3, 65, low=0),
        8000,
        lower_frequency_limit=125.0,
        filterbank_channel_count=9,
        dct_coefficient_count=5,
        needs_pin=True,
    ),
    *(case("CTCGreedyDecoder", x(9, 2, 3), fed([9, 5]), merge_repeated=merge) for merge in (False, True)),
    case("CTCGreedyDecoder", fed([[[1.0, 0.0]]] * 3), fed([3]), blank_index=0),
    *(
        case(f"Resize{kind}", IMAGE, size, **grid)
        for kind in ("Bilinear", "NearestNeighbor", "Bicubic")
        for grid in GRIDS
        for size in ([11, 4], fed([1, 14]))
    ),
    case("ResizeBilinear", ints(1, 4, 4, 3, type="uint8"), [6, 6]),
    case("ResizeNearestNeighbor", ints(1, 4, 4, 3), [6, 6]),
    *(
        case("CropAndResize", IMAGE, BOXES, fed([1, 0, 1]), size, method=method, extrapolation_value=9.0)
        for method in ("bilinear", "nearest")
        for size in ([4, 5], [1, 3])
    ),
    case("AdjustContrastv2", IMAGE, 1.5),
    case("NonMaxSuppressionV2", boxes(30), x(30), 50, 0.3),
    *(
        case("NonMaxSuppressionV3", boxes(30), TIED_SCORES, fed(8), overlap, floor)
        for overlap, floor in ((0.4, 0.5), (0.0, -np.inf), (0.5, 2.0))
    ),
    case("NonMaxSuppressionV4", boxes(30), TIED_SCORES, 40, 0.3, 0.2, pad_to_max_output_size=True),
    case("NonMaxSuppressionV5", boxes(30), x(30, low=0), 12, 0.3, 0.2, 0.0),
    *(
        case(
            "CombinedNonMaxSuppression",
            boxes(2 - pad, 20, sets),
            x(2 - pad, 20, 3),
            4,
            total,
            0.4,
            floor,
            pad_per_class=pad,
            clip_boxes=pad,
            needs_pin=True,
        )
        for sets, total, floor, pad in ((1, 6, 0.0, False), (3, 20, 1.0, False), (1, 20, -9.0, True))
    ),
    *(case("RFFT", x(2, 20), [length]) for length in (16, 12, 7)),
    *(case("IRFFT", spectrum(2, 9), [length]) for length in (16, 12, 7)),
    *(case("RFFT2D", x(2, 6, 8), lengths) for lengths in ([4, 8], [6, 5])),
    case("IRFFT2D", spectrum(2, 6, 5), [6, 8]),
    *(case(op, spectrum(3, 4, 6), needs_pin=True) for op in ("FFT", "IFFT", "FFT2D", "IFFT2D", "FFT3D")),
]


@each_case(CASES)
def test_the_builtins_compute_what_the_flex_delegate_does(oracle, case):
    check(oracle, case)


def test_suppression_by_class_takes_any_batch_and_number_of_boxes(oracle):
    def body(b, boxes, scores):
        limits = [b.constant(3, "INT32"), b.constant(5, "INT32"), b.constant(0.4), b.constant(0.1)]
        return oracle.node(b, "CombinedNonMaxSuppression", boxes, scores, *limits)

    model = make_model(body, tensor([-1, -1, 1, 4]), tensor([-1, -1, 2]))
    feeds = ([boxes(batch, count, 1).array, weights(batch, count, 2)] for batch, count in ((1, 2), (3, 20)))
    check_model(oracle, model, *feeds)
