"""Sharing this machine's memory and CPU among users."""
