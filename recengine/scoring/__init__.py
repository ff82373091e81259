"""What a trained model needs to answer: NumPy and numba only."""
