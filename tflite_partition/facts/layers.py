"""The Keras layer or PyTorch module that a tensor's name tells of."""


def layer_name(tensor_name: str) -> str:
    """Empty where the name tells of none."""
    return tensor_name.partition(";")[0].rpartition("/")[0] or tensor_name.partition(";")[0]
