"""Recombee's routes, at `/{dataset}/...`."""
