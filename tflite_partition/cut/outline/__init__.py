"""The file form of a plan: each delegated subset becomes a composite op whose body is a new subgraph."""
