"""Splits, metrics and the evaluator."""
