"""A/B tests: who gets which model, and how they respond."""
