"""The models: one file each, listed in `registry`."""
