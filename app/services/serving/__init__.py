"""Answering recommendation requests from live data and stored models."""
