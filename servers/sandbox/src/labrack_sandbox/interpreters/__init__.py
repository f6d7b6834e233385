"""Python and R interpreters that keep their state, each in a box of its own."""
