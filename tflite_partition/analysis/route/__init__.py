"""The ordered steps that lead to full delegation, each one cause with all its symptoms."""
