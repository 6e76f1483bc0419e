"""Thin Lightning shells around the plain torch in ``redraft``."""
