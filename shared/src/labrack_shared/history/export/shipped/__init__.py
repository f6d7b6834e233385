"""Files that are copied into an export."""
