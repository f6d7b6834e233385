"""One call of `run_python` or `run_r`, which is run like a cell of a notebook."""
