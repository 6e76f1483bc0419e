"""Correction by whole words: replace, respell, insert, delete, join, split and capitalise."""

from redraft.editing.editor import Editor

__all__ = ["Editor"]
