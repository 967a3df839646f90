"""What ops have in common. An op's record lists its traits; `node.op in MOVES` asks for one."""

from tflite_partition.graph.schema import Op


class Trait(set[Op]):
    """The ops that have it. `define` adds them."""


# How the output follows from the inputs.
ELEMENTWISE = Trait()  # each element follows from those at its place in inputs of the same shape
BROADCASTS = Trait()  # likewise, once the inputs are broadcast
COMPARES = Trait()
SELECTS = Trait()  # a condition chooses between two inputs
REDUCES = Trait()  # along the axes in input 1
COPIES = Trait()  # it copies or fills in elements, without looking at their values
MOVES = Trait()  # it copies, and each element of its outputs is one of its data's
RESHAPES = Trait()  # it moves nothing: the elements keep their order
READS_PART = Trait()  # it reads only the elements that it writes
READS_SHAPE = Trait()  # it reads no elements
CHANGES_RANK = Trait()  # its parameters' values can decide the rank of its output
WINDOWED = Trait()  # it slides a window, and its kernel rejects an empty output
LINEAR = Trait()  # it sums products of input 0 and input 1, and may add input 2
RECURRENT = Trait()
UNPACKS = Trait()  # on a constant, it expands stored weights, during the first invoke only

# What happens to the numbers.
KEEPS_SCALE = Trait()  # its outputs are quantized as its data is
KEEPS_WHOLE = Trait()  # whole numbers stay whole, and floats compute the same ones as integers do
MAKES_WHOLE = Trait()  # it rounds floats to whole numbers
WRAPS = Trait()  # the low bits of an integer result depend only on the low bits of its data
ROUNDS = Trait()  # on floats, two implementations can differ in the last bits
DECIDES = Trait()  # a tiny change of a float can give another answer: 8.9999 against 9, or π against -π
CLAMPS_INFINITY = Trait()  # its CPU kernel gives the largest finite float in place of an infinity
SATURATES = Trait()  # an infinite input gives a small output

# How its 8-bit CPU kernel computes.
ON_STORED = Trait()  # on the stored numbers, whatever the scales
RESCALES = Trait()  # it only clamps or drops signs, so it rounds nothing while the scale stays
BY_TABLE = Trait()  # from a table of the float function's rounded results
IN_FIXED_POINT = Trait()  # with a rounding of its own

# What the CPU kernel does besides.
SETS_TYPE = Trait()  # it sets its outputs' types, whatever the file declares
ALIASES_INPUT = Trait()  # its output may be a view of its input's memory
IN_PLACE = Trait()  # it may write its output over an input
RANDOM = Trait()
RUNS_BODY = Trait()  # it runs the subgraphs that it calls; other callers only look at the op in theirs
NAMES_RESOURCE = Trait()  # it gives the handle of a variable or a table, and leaves that as it is
READS_STATE = Trait()
WRITES_STATE = Trait()

# Input 1 is their weights, and the last input can be a bias.
LAYERS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV)
