"""GPU cases for the custom ops and composites that are known by name."""

from collections.abc import Iterator

from tests.support.sweep.notation import vary

_X = "f32[1,2,2,4]"
_NORM_WEIGHTS = "f32[4] f32[4]= f32[1,4]= f32[2]= i64[4]="


def _mediapipe() -> Iterator[str]:
    kinds = ["", "="]
    yield from vary(
        f"Convolution2DTransposeBias {_X}{{a}} f32[4,1,1,4]{{b}} f32[4]{{c}} -> {_X} struct=1,{{stride}},1",
        a=kinds,
        b=kinds,
        c=kinds,
        stride="0 1",
    )
    windows = ["", "struct=1,1,1,0,1", "struct=1,1,1,1,1", "struct=1,1,1,1,1,5"]
    yield from vary(f"MaxPoolingWithArgmax2D {_X} -> {_X} {{more}} {{window}}", more=["", _X], window=windows)
    yield from vary(
        f"MaxUnpooling2D {_X} {{more}} -> {_X} {{window}}", more=["", _X, f"{_X}="], window=windows
    )
    yield from vary(f"Resampler {_X} f32[{{s}}] -> {_X}", s="1,2,2,2 1,2,2,1 2,2,2,2 2,2")
    yield f"Unknown {_X} -> {_X}"


def _norms() -> Iterator[str]:
    yield from vary(
        f"{{op}} {_X} {{w}} -> {_X} epsilon=0.1 num_groups=2",
        op="custom_call.GroupNorm custom_call.LayerNorm custom_call.RmsNorm composite:odml.rms_norm",
        w=_NORM_WEIGHTS,
    )
    yield from vary(f"composite:odml.group_norm {_X} f32[4]= {{w}} -> {_X} epsilon=0.1", w=_NORM_WEIGHTS)
    yield f"composite:odml.group_norm {_X} -> {_X}"
    yield from vary(
        f"composite:odml.group_norm {_X} -> {_X} epsilon=0.1 {{kind}} {{axes}} {{more}}",
        kind=["", "sub_type=0", "sub_type=1"],
        axes=["", *(f"_TENSOR_V1_reduction_axes={{'TENSOR_DATA':[{axes}]}}" for axes in ("3", "1,2,3"))],
        more=["", "num_groups=2", "num_groups=2 channel_axis=1"],
    )
    yield from vary("composite:odml.{name} f32[1,4] -> f32[1,4]", name="l2_norm rms_norm")
    yield "composite:odml.rms_norm f32[1,4] -> f32[1,4]; ZEROS_LIKE %0 -> f32[1,4]; ABS %1 -> f32[1,4]"
    yield "ABS f32[1,4] -> f32[1,4]; ZEROS_LIKE %0 -> f32[1,4]; composite:odml.rms_norm %1 -> f32[1,4]"


def _attention() -> Iterator[str]:
    yield f"custom_call.PixelShuffle {_X} -> f32[1,4,4,1] block_size=2"
    yield from vary(
        f"composite:{{name}} {_X} {{t}}[{{s}}] -> {_X}",
        name="odml.rope custom_call.rotary_positional_embedding",
        t="f32 i32 i64",
        s="2 1,2 1,3 2,2 1,2,1 1,1,2,1",
    )
    yield from vary(
        f"composite:odml.scaled_dot_product_attention {_X} {_X} {{values}} {{mask}} -> {_X}",
        values=[_X, "f32[1,2,1,4]"],
        mask=["", "f32[1,1,2,2]", "f32[1,1,2,3]", "bool[1,1,2,2]"],
    )
    yield from vary(
        f"composite:odml.runtime_bmm {_X} f32[1,2,2,{{c}}] {{parameters}} -> f32[1,2,2,2] "
        "is_global=1 {more}",
        c="4 8",
        parameters="i32[1,1,1,7] i32[1,1,1,7]= i32[7]",
        more=["", "is_src=0"],
    )
    yield from vary(
        f"composite:odml.cache_update {_X} {_X} {{position}} -> {_X} {_X} kv_cache_batch_size=2 cache_size=2 "
        "{more}",
        position=["", "i32[1,1,1,7]"],
        more=["", "head_size=4"],
    )
    yield from vary(
        f"composite:odml.swiglu {_X} {{more}} -> {_X}", more=["", _X, f"{_X} {_X}", "i32[1,2,2,4]"]
    )
    yield from vary(f"composite:odml.sdpa_transposed {_X} {_X} {{more}} -> {_X}", more=["", _X])
    yield f"composite:odml.qkv_norm_rope {_X} {_X} {_X} -> {_X}"
    yield "composite:odml.short_conv_step f32[1,1,12] f32[1,2,4] f32[1,3,4]= -> f32[1,1,4] f32[1,2,4]"
    yield from vary(
        f"composite:{{name}} {_X} {_X} -> {_X}",
        name="odml.block_ffw odml.blocked_ffw gated_delta_update odml.gated_delta_block odml.qkv_norm_rope "
        "odml.fused_sdpa_cache_update odml.qsa_indexer_update odml.short_conv_step "
        "odml.sparse_sdpa_transposed",
    )


def _experts() -> Iterator[str]:
    sizes = "num_experts=2 num_active_experts=1 model_dim=4 hidden_dim=8"
    yield from vary(
        "moe f32[{b},3,4] f32[1,3,1] i32[1,3,1] f32[8,2,1,4]{k} f32[8,2,1,4]= f32[4,2,1,8]= f32[1,1,1,2]= "
        "-> f32[1,3,4] {options}",
        b="1 2",
        k=["", "="],
        options=["", sizes, *(f"{sizes} weight_type=fp32 activation={name}" for name in ("silu", "relu"))],
    )
    yield from vary(
        "moe f32[1,3,4] f32[1,3,1] i32[1,3,1] i8[8,2,1,4]{q}= f32[8,2,1,1]= i8[8,2,1,4]q= f32[8,2,1,1]= "
        f"i8[4,2,1,8]q= f32[4,2,1,1]= f32[1,1,1,2]= -> f32[1,3,4] {sizes} weight_type={{kind}}",
        q=["", "q"],
        kind="int8 int4",
    )


def texts() -> Iterator[str]:
    for family in (_mediapipe, _norms, _attention, _experts):
        yield from family()
