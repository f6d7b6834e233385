"""Tools with long results, for test_results.py."""

ESSAY = "αβγ and so on.\n" * 1500
