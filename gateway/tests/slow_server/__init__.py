"""Test doubles: tools that any member may call, and that never end by themselves."""
