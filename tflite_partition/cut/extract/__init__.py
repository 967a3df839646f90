"""Keeping what lies between some tensors of a model, or one of its signatures."""
