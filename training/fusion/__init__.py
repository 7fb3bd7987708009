"""Ours: every signal that a city has, fused into calibrated probabilities."""
