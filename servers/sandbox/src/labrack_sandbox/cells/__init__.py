"""One call of `run_python`, `run_r` or `run_shell`, which is run like a cell of a notebook."""
