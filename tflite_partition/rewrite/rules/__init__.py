"""Rewrites of builtin nodes that a delegate refuses or gets wrong, by op family."""
