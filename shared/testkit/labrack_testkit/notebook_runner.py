"""A plain stand-in for Jupyter, which only the heavy tests have. Run it with `python -c`."""

RUN_CELLS = """
import ast, json, types
_shell = types.SimpleNamespace(ast_transformers=[])
def get_ipython():
    return _shell
def _run():
    for cell in json.load(open("notebook.ipynb"))["cells"]:
        try:
            if cell["cell_type"] == "code":
                tree = ast.parse(cell["source"])
                for transformer in _shell.ast_transformers:
                    tree = transformer.visit(tree)
                exec(compile(tree, "cell", "exec"), globals())
        except Exception:
            if "raises-exception" not in cell["metadata"].get("tags", []):
                raise
_run()
"""
