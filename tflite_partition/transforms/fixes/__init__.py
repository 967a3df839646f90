"""The rewrites that `fix` can make, by op family. `transforms/fixing/` decides which of them to keep."""
