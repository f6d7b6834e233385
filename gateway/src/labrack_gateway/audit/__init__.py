"""The audit log: writing it, searching it, and deleting its old days."""
