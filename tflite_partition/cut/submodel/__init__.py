"""Some nodes of a model as a model of their own, for `split` and `extract`."""
