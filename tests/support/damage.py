"""Models that still load, but whose nodes no kernel would take."""

from ai_edge_litert import schema_py_generated as schema

from tests.support.model_builder import pack_model

ODD_NUMBERS = (0, -1, 1, 7, -9, 2**31 - 1, -(2**31))
_TYPES = (0, 1, 2, 3, 4, 5, 6, 8, 9)  # the common ones, STRING and COMPLEX64


def damaged(data, random, rate=1.0):
    """A low `rate` leaves most of a node whole, so that its fault is met late."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    subgraph = random.choice(model.subgraphs)

    def sometimes(share):
        return random.random() < share * rate

    for operator in subgraph.operators or ():
        if sometimes(0.3):
            operator.inputs = [random.choice([-1, *operator.inputs]) for _ in range(random.randrange(5))]
        if sometimes(0.1):
            operator.outputs = random.choice([[], [-1]])
        if sometimes(0.2):
            operator.builtinOptions = operator.builtinOptions2 = operator.customOptions = None
        for name, value in vars(operator.builtinOptions or schema.AbsOptionsT()).items():
            if type(value) is int and sometimes(0.2):
                setattr(operator.builtinOptions, name, random.choice([0, 1, 2, 5, 9]))
    for tensor in subgraph.tensors:
        if sometimes(0.3) and not tensor.buffer:
            sizes = ODD_NUMBERS if rate == 1 else (0, 1, 1, 2, 3)
            tensor.shape, tensor.shapeSignature = random.choices(sizes, k=random.randrange(6)), None
        elif sometimes(0.2) and tensor.shape is not None:
            tensor.shape, tensor.shapeSignature = (
                random.choice([[*tensor.shape, 1], [1, *tensor.shape], tensor.shape[1:]]),
                None,
            )
        if sometimes(0.1):
            tensor.type = random.choice(_TYPES)
    for buffer in model.buffers:
        if buffer.data is not None and sometimes(0.3):
            buffer.data = [random.choice([0, 255, 127, 128]) for _ in buffer.data]
        elif buffer.data is not None and len(buffer.data) and sometimes(0.3):
            buffer.data = [random.randrange(8), *buffer.data[1:]]
    return pack_model(model)
