"""From typed properties to the features that content models learn from."""
