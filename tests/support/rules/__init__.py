"""A recorded case for each (op, rule) pair of each delegate. See docs/development/sweep.md."""
