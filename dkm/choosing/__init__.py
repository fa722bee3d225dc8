"""Choosing k, a normalization or a method, by measuring the clusters."""
