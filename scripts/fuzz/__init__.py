"""Damaged files, through the parsers and on through every delegate, format and writer."""
