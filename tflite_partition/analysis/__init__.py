"""Costs, blockers, advice and policies: data in, data out."""
