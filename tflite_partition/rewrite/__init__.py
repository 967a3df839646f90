"""`fix`: the rewrites, and the search that decides which of them a model gets."""
