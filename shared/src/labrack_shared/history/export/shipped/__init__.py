"""Files that are copied into an export. `labrack.py` and `labrack.R` equal the sandbox's."""
