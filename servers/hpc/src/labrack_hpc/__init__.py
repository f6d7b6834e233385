"""Pipelines, commands, packages, transcription and repository analysis for labrack."""
