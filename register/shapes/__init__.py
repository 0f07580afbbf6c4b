"""Shapes, the measures they carry, and ways to sample them."""
