"""The commands. No config object travels below this package."""
