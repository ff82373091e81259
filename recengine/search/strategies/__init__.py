"""Search strategies: one file each, listed in `registry`."""
