"""The only definition of "better": what a plan's work costs on each side, and how two plans compare."""
