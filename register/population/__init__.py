"""Batches, atlases, modes and regression."""
