"""One file an area. Its `measure(site)` is called once for each size."""
