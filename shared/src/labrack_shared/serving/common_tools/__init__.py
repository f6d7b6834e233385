"""The file, session and job tools, which every server has."""
