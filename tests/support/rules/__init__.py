"""A recorded case for each (op, rule) pair of each delegate. See docs/delegates/sweep.md."""
