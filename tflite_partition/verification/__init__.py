"""Running an original and a result on the real runtime, and comparing their outputs."""
