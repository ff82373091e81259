"""What the neighbourhood models share: weighting sparse rows, and finding the most similar."""
