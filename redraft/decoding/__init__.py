"""Samplers and self-correction. Each is a step from state to state, and knows no model family."""
