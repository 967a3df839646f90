"""NodeSubsets from a set of nodes, as the runtime makes them. Knows no delegate."""
