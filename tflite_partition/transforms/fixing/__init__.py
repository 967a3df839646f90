"""`fix`: trying rewrites where delegates refuse nodes, and keeping those that pay."""
