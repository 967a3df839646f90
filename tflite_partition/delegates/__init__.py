"""A verdict for each node, and the plan that a chain of delegates leaves."""
