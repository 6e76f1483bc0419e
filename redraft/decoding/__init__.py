"""Samplers and self-correction. Each yields its steps, and knows no model family."""
