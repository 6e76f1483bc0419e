"""Learn which positions to reveal first."""
