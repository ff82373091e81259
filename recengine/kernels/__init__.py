"""Compiled loops. Every kernel releases the GIL and is cached on disk after its first use."""
