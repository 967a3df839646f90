"""Whole processes, timed in pairs against what a user would run instead."""
