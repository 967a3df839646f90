"""Edits of a whole draft: folding what follows from its shapes, and opening its subgraphs."""
