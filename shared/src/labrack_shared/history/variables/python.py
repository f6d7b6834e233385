"""Reading the names in Python code."""

import ast

from labrack_shared.history.variables.magics import without_magics
from labrack_shared.history.variables.names import ANY, Names

USE_ANY = {"globals", "locals", "vars", "eval", "exec"}
CHANGE_ANY = {"globals", "exec"}
ONLY_SHOW = {"print", "display"}
EVALUATED_FIRST = ("value", "iter", "generators")
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Branching = ast.If | ast.Try | ast.While | ast.Match
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def names_in(code: str) -> Names:
    code, names = code.removeprefix("\ufeff"), Names()
    try:
        tree = ast.parse(code)
    except SyntaxError:
        tree = ast.parse(without_magics(code))
    _read(tree, names)
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        names.binds.add("_")
    return names


def _read(node: ast.AST, names: Names) -> None:
    """In the order of evaluation, so that a name that is bound first does not count as used."""
    if isinstance(node, Function):
        return _read_function(node, names)
    _note(node, names)
    before = set(names.binds) if isinstance(node, Branching | Comprehension) else None
    for _, value in sorted(ast.iter_fields(node), key=lambda part: -_rank(part[0])):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                _read(child, names)
        if before is not None and isinstance(node, Branching):
            names.changes |= names.binds - before
            names.binds &= before
    if before is not None:
        names.binds &= before
    return None


def _rank(field: str) -> int:
    return EVALUATED_FIRST.index(field) + 1 if field in EVALUATED_FIRST else 0


def _note(node: ast.AST, names: Names) -> None:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) | ast.AugAssign(target=ast.Name(id=name)):
            names.use(ANY if name in USE_ANY else name)
            names.changes |= {ANY} if name in CHANGE_ANY else set()
        case ast.Name(id=name) | ast.ClassDef(name=name):
            names.binds.add(name)
        case ast.alias():
            names.imports.add((node.asname or node.name).partition(".")[0])
        case ast.Global():
            names.changes.update(node.names)
        case ast.Constant(value=str(text)):
            names.use_words(text)
        case ast.Call(func=ast.Attribute(value=owner)):
            _may_alter(owner, names)
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            _may_alter(node, names)
        case ast.Expr(value=ast.Call(func=ast.Name(id=name), args=given)) if name not in ONLY_SHOW:
            for argument in given:  # It is called for what it does, since its result is dropped.
                _may_alter(argument, names)


def _may_alter(node: ast.AST, names: Names) -> None:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    if isinstance(node, ast.Name) and node.id not in names.binds:
        names.receivers.add(node.id)


def _read_function(node: Function, names: Names) -> None:
    body = Names(binds={each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)})
    for part in ast.iter_child_nodes(node):
        _read(part, body)
    declared = (each.names for each in ast.walk(node) if isinstance(each, ast.Global))
    body.changes &= {ANY}.union(*declared)
    names.functions = names.functions or Names()
    for each in (names, names.functions):  # The code may call it too.
        each.use(*body.uses)
        each.changes |= body.changes
        each.receivers |= body.receivers - each.binds
    if not isinstance(node, ast.Lambda):
        names.binds.add(node.name)
