"""Datasets, and reading them from files and tables."""
