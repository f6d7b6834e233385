"""What `pipeline_list` says of pipelines, whole and in the forms that fit a reply."""

from collections import defaultdict
from collections.abc import Iterable

from labrack_hpc.pipelines.schema import PipelineSchema, row_schema
from labrack_hpc.pipelines.values import ALLOWED, Json
from labrack_shared import Brief

SHOWN = ("type", "format", "description", "default", "enum", "minimum", "maximum")
NO_GROUP = "Other"


def describe(schema: PipelineSchema, asked: list[str] | None = None) -> Json:
    """`asked` holds parameters' names or groups' titles. Only those are given, with their help."""
    pipeline = schema.pipeline
    names = _expand(schema, asked) if asked else schema.settable
    about = {"name": pipeline.name, "description": schema.document.get("description", "")}
    commit = {"commit": pipeline.commit} if pipeline.commit else {}
    return about | commit | {"parameters": [_parameter(schema, n, bool(asked)) for n in names]}


def overview(entries: list[Json]) -> Brief:
    """If the details do not fit, the optional parameters' names, or failing that none of them."""
    whole = {"pipelines": entries}
    required = [
        entry | {"parameters": [p for p in entry.get("parameters", []) if p["required"]]}
        for entry in entries
    ]
    grouped = {
        "pipelines": [
            short | {"groups": _names_by_group(entry.get("parameters", []))}
            for short, entry in zip(required, entries, strict=True)
        ],
        "note": "For details, give `pipeline`, and names or groups as `parameters`.",
    }
    note = "Name one pipeline to see its optional parameters too."
    shortest = grouped if len(entries) == 1 else {"pipelines": required, "note": note}
    return Brief(whole, whole, grouped, shortest)


def details(entry: Json) -> Brief:
    """Every parameter that was asked for, with less text if there are many."""

    def without(*keys: str) -> Json:
        kept = [{k: v for k, v in p.items() if k not in keys} for p in entry["parameters"]]
        note = f"Ask for fewer parameters to see their {keys[0]}."
        return {"pipelines": [entry | {"parameters": kept}], "note": note}

    whole = {"pipelines": [entry]}
    return Brief(whole, whole, without("help", "group"), without("description", "help", "group"))


def _parameter(schema: PipelineSchema, name: str, with_help: bool) -> Json:
    spec = schema.settable[name]
    parameter = {"name": name, "required": name in schema.required}
    parameter |= {key: spec[key] for key in SHOWN if key in spec}
    if name in schema.group_of:
        parameter["group"] = schema.group_of[name]
    if ALLOWED in spec:
        parameter["allowed"] = spec[ALLOWED]
    if spec.get("schema"):
        parameter["columns"] = list(row_schema(schema.read(spec["schema"]))["properties"])
    rule = schema.pipeline.rules.get(name)
    if rule and (allowed := {c: one.allowed for c, one in rule.columns.items() if one.allowed}):
        parameter["allowed_in_columns"] = allowed
    if with_help and "help_text" in spec:
        parameter["help"] = spec["help_text"]
    return parameter


def _expand(schema: PipelineSchema, asked: list[str]) -> Iterable[str]:
    titles = {name: schema.group_of.get(name, NO_GROUP) for name in schema.settable}
    names = []
    for word in map(str.strip, asked):
        group = [name for name, title in titles.items() if title.lower() == word.lower()]
        if word not in schema.settable and not group:
            raise schema.not_settable(word)
        names += [word] if word in schema.settable else group
    return dict.fromkeys(names)


def _names_by_group(parameters: list[Json]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for parameter in parameters:
        groups[parameter.get("group", NO_GROUP)].append(parameter["name"])
    return dict(groups)
