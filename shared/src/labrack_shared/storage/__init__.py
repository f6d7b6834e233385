"""Safe reading and writing on disk. Nothing here knows what the data folder holds."""
