"""The commands: each turns a config into objects, and runs their stages."""
