"""Cutting a model into a chain of standalone parts."""
