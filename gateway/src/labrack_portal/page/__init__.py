"""The page for people. Its routes are no part of the public interface."""
