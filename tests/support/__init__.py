"""The tests' library: model builders, the real runtimes as oracles, and the sweep's cases."""
