"""Puts the patches and the overlay into a PyTorch tree, and takes them out again."""
