"""Test doubles: the tools of a built-in server, to have something behind the gateway."""
