"""Process 1 of a sandbox. Imports are relative, since there this is a top-level package."""
