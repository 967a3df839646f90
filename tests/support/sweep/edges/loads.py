"""A case on each side of every way in which XNNPACK fails to build a node, and of the rules of 2.18.

`<a/b>` stands for two cases, with a and with b.
"""

import re

_F, _Q = "f32[1,2,2,4]", "i8[1,2,2,4]q"
_ONES = "1,1,1,1,1"
_DECONVOLUTION = "TRANSPOSE_CONV i32[4]=1,2,2,4"
_ATTENTION = "composite:odml.scaled_dot_product_attention"
_WINDOW = "filter_width=2 filter_height=2"

_FAILURES = f"""
CONV_2D {_Q} i8[4,1,1,4]q0= i32[4]q0= -> {_Q} | 3 scale=<5.9604644775390625e-8/6e-8>
DEPTHWISE_CONV_2D {_Q} i8[1,1,1,4]q= i32[4]q= -> {_Q} | 3 scale=<5.9e-8/6e-8>
{_DECONVOLUTION} i8[4,1,1,4]q0= {_Q} -> {_Q} | 3 scale=<5.9e-8/6e-8>
FULLY_CONNECTED i8[1,4]q i8[4,4]q= -> i8[1,4]q | 2 scale=<5.9e-8/6e-8>
FULLY_CONNECTED u8[1,4]q u8[4,4]q= -> u8[1,4]q | 2 scale=<5.9e-8/6e-8>
BATCH_MATMUL i8[2,2]q i8[2,2]q= -> i8[2,2]q | 0 scale=1 | 2 scale=1 | 1 scale=<255.5/255>
BATCH_MATMUL i8[2,2]q i8[2,2]q<=/> -> i8[2,2]q | 0 scale=1e-30 | 1 scale=1e-30
FULLY_CONNECTED f32[{_ONES},<1,/>4] f32[4,4]= -> f32[1,4]
FULLY_CONNECTED f32[{_ONES},<1,/>4] i8[4,4]q= -> f32[{_ONES},<1,/>4] keep_num_dims=1
VAR_HANDLE -> f32[]; READ_VARIABLE %0 -> i8[]q; ASSIGN_VARIABLE %0 i8[]q -> | 0 type=RESOURCE | 2 scale=<0/1>
REDUCE_MAX f32[{_ONES},<1,/>4] i32[1]=-1 -> f32[{_ONES}]
REDUCE_MIN f32[{_ONES},<1,/>4] i32[1]=-1 -> f32[{_ONES}]
ZEROS_LIKE f32[{_ONES},<1,/>2] -> f32[]; ABS %0 -> f32[]
RESHAPE f32[2] i32[<7/6>]={_ONES},<1,/>2 -> f32[]
TANH i8[4]q -> i8[4]q | 1 scale=0.0078125 | 0 scale=<0/1e-30>
ADD i8[4]q i8[4]q -> i8[4]q | 2 zero_point=<128/127>
CONV_2D {_Q} i8[4,1,1,4]q0= i32[4]q0= -> {_Q} | 2 zero_point=<1/0>
CONV_2D {_F} i8[4,1,1,4]q0= f32[4]= -> {_F} | 1 zero_point=<1/0>
QUANTIZE f32[2] -> i8[2]q | 1 scale=<0/1>
BATCH_MATMUL i8[2,2]q i8[2,2]q -> i8[2,2]q | 0 zero_point=<128/127>
MaxPoolingWithArgmax2D {_F} -> f32[1,1,1,4] <i32/f32>[1,1,1,4] struct=1,2,2,2,2
FULLY_CONNECTED f32[1,32] <i8/i4>[4,32]b= -> f32[1,4]
FULLY_CONNECTED f32[1,<48/64>] i4[4,<48/64>]b= -> f32[1,4]
FULLY_CONNECTED f32[1,4] i4[4,4]<q/q0>= -> f32[1,4]
DEPTHWISE_CONV_2D {_Q} i8[1,1,1,4]q= i32[4]q= -> {_Q} | 1 zero_point=<1/0>
CONV_2D {_Q} i8[4,1,1,4]q= i32[4]<q0/q>= -> {_Q}
FULLY_CONNECTED i8[1,4]q i8[4,4]q0= i32[4]<q/q0>= -> i8[1,4]q
FULLY_CONNECTED i8[1,4]q i8[4,4]q= <f32/i32>[4]q= -> i8[1,4]q
CONV_2D {_F} f32[<3/4>,1,1,2]= f32[<3/4>]= -> f32[1,2,2,<3/4>]
{_DECONVOLUTION} <u8/i8>[4,1,1,4]q= {_Q} -> {_Q}
MAXIMUM f32[4] f32[4] -> <f16/f32>[4]
CONCATENATION i8[1]q i8[1]q -> i8[2]q | 1 zero_point=<1/0>
SPLIT i32[]=0 u8[2]q -> u8[1]q u8[1]q num_splits=2 | 3 zero_point=<1/0>
PAD i8[2,2]q i32[2,2]=0 -> i8[2,2]q | 0 scale=<1/0.00390625>
SLICE i8[4]q i32[1]=0 i32[1]=2 -> i8[2]q | 0 zero_point=<1/0>
STRIDED_SLICE i8[4]q i32[1]=0 i32[1]=2 i32[1]=1 -> i8[2]q | 0 zero_point=<1/0>
TRANSPOSE i8[2,2]q i32[2]=1,0 -> i8[2,2]q | 0 zero_point=<1/0>
RESIZE_BILINEAR {_Q} i32[2]=2 -> {_Q} | 0 zero_point=<1/0>
DEPTH_TO_SPACE {_Q} -> i8[1,4,4,1]q block_size=2 | 0 zero_point=<1/0>
SPACE_TO_DEPTH {_Q} -> i8[1,1,1,16]q block_size=2 | 0 zero_point=<1/0>
MAX_POOL_2D {_Q} -> {_Q} {_WINDOW} | 0 zero_point=<1/0>
MAX_POOL_2D {_Q} -> {_Q} fused_activation_function=<NONE/RELU6> | 0 scale=1
VAR_HANDLE -> f32[]; READ_VARIABLE %0 -> i8[4]q; ASSIGN_VARIABLE %0 i8[4]q -> \
| 0 type=RESOURCE | 2 zero_point=<1/0>
TRANSPOSE f32[2,2] i32[2]=<0/-1>,0 -> f32[2,2]
RESIZE_BILINEAR f32[1,1,1,1] i32[2]=1,<16777216/16> -> f32[1,1,<16777216/16>,1]
ABS f32[2] -> f32[2]<=/>
AVERAGE_POOL_2D f32[1,2,2,<0/1>] -> f32[1,2,2,<0/1>] {_WINDOW}
SOFTMAX f32[<1,0/0,1>] -> f32[<1,0/0,1>]
BATCH_MATMUL f32[<0/1>,2] f32[2,2] -> f32[<0/1>,2]
BATCH_MATMUL f32[0,2,2] f32[<1/0>,2,2] -> f32[0,2,2]
CONV_2D f32[1,<2/3>,3,1] f32[1,3,3,1]= f32[1]= -> f32[1,1,1,1] padding=VALID
DEPTHWISE_CONV_2D {_F} f32[1,1,1,4]= f32[4]= -> {_F} depth_multiplier=<2/1>
MEAN f32[</1>] i32[1]=-1 -> f32[]
MEAN f32[</1>] i32[1]=0 -> f32[]
{_ATTENTION} f32[1,2,<3/4>,4] {_F} {_F} f32[1,1,2,2] -> f32[1,2,<3/4>,4] scale=1.0
LOGISTIC i8[4]q -> i8[4]q | 1 zero_point=<0/-128>
TANH u8[4]q -> u8[4]q | 1 zero_point=128 scale=<0.0078/0.0078125>
MEAN {_Q} i32[2]=1,2 -> i8[1,4]q | 0 scale=<1/0.99>
MEAN f32[2,2] i32[2]=<1/0>,-1 -> f32[<2/>]
BATCH_MATMUL f32[2,2] i8[2,2]q</=> -> f32[2,2]
BATCH_MATMUL f32[2,2,2] i8[<2/1>,2,2]q2= -> f32[2,2,2]
SLICE f32[4] i32[1]=<4/3> i32[1]=1 -> f32[1]
"""
_RULES_OF_2_18 = f"""
<EXP/NEG> f32[4] -> f32[4]
ELU <f16/f32>[4] -> <f16/f32>[4]
ABS <f16/f32>[4] -> <f16/f32>[4]
GELU f32[4] -> f32[4] approximate=<1/0>
QUANTIZE f32[4] -> <f32/i8>[4]q
PRELU {_F} f32[<2/1>,4]= -> {_F}
FULLY_CONNECTED <v8/v7> f32[1,4] f32[4,4]= -> f32[1,4]
BATCH_MATMUL f32[2,2] f32[2,2] -> f32[2,2] adj_x=<1/0>
SLICE f32[4] i32[1]=0 i32[1]=<-1/4> -> f32[4]
STRIDED_SLICE f32[4] i32[1]=<0/1> i32[1]=1 i32[1]=1 -> f32[1]
SUM {_F} i32[1]=<1/2> -> f32[1,2,4]
SUM f32[<2/1,2>,2,4] i32[2]=1,2 -> f32[<2/1,4>]
SUM {_F} i32[2]=1,2 -> f32[</1,4>]
SUM {_F} i32[2]=1,2 -> f32[1,<0/4>]
MEAN {_Q} i32[1]=<3/2> -> i8[1,2,<2/4>]q
PAD f32[4</,1>] i32[<1/2>,2]=0 -> f32[4</,1>]
MaxPoolingWithArgmax2D {_F} -> f32[1,1,1,4] f32[1,1,1,4] struct=1,2,2,2,2,<4/3>
RESHAPE f32[2,2] i32[1]=<-1/4> -> f32[4]
{_ATTENTION} {_F} {_F} {_F} </f32[1,1,2,2]> -> {_F} scale=1.0
"""
_CHOICE = re.compile(r"<([^/]*)/(.*?)>")


def texts() -> list[str]:
    lines = filter(None, (_FAILURES + _RULES_OF_2_18).splitlines())
    return list(
        dict.fromkeys(" ".join(_CHOICE.sub(side, line).split()) for line in lines for side in (r"\1", r"\2"))
    )
