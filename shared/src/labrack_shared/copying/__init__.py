"""Copying and moving files with their history: what `file_copy` does."""
