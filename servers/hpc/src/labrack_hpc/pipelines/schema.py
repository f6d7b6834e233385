"""A pipeline's `nextflow_schema.json`: what users may set, and what values are safe."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry

from labrack_hpc.pipelines.catalog import Pipeline
from labrack_shared import InvalidInput, Unavailable

Json = dict[str, Any]

OUTDIR = "outdir"
PATH_FORMATS = ("file-path", "directory-path", "path", "file-path-pattern")
# nf-core's pipelines load configuration from these, send mail and requests to them, or run them as
# Groovy templates.
RESERVED = re.compile(r"(^|_)(config|email|hook_url|methods_description)(_|$)")
# Nextflow pastes values into shell scripts as they are. With no space, slash or leading dash, a
# value is one word that is neither an option nor a path.
SHELL_SAFE_WORD = re.compile(r"(?!.*\.\.)(?![-@])[\w.,:+@%=-]{1,500}")
BOOLEAN_WORDS = {"yes": True, "on": True, "no": False, "off": False}
NUMBER = re.compile(r"(?=.{1,40}$)[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class PipelineSchema:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        if not (pipeline.folder / "main.nf").is_file():
            raise Unavailable(f"The pipeline {pipeline.name} has no main.nf.")
        self.document = self.read("nextflow_schema.json")
        groups = self.document.get("$defs", {}) | self.document.get("definitions", {})
        groups = [self.document, *groups.values(), *self.document.get("allOf", [])]
        self.declared: dict[str, Json] = {
            name: spec for group in groups for name, spec in group.get("properties", {}).items()
        }
        self.fixed = {
            name: _fixed_value(value, self.declared.get(name, {}))
            for name, value in pipeline.fixed.items()
        }
        self.defaults = {
            name: spec["default"] for name, spec in self.declared.items() if "default" in spec
        }
        required = {name for group in groups for name in group.get("required", [])}
        self.required = required - {OUTDIR, *self.defaults, *pipeline.fixed}
        self.required_with_default = required & self.defaults.keys()
        self.settable = {
            name: spec
            for name, spec in self.declared.items()
            if not (spec.get("hidden") or name in pipeline.fixed or RESERVED.search(name))
        }
        self.settable[OUTDIR] = {"type": "string", "description": "A folder for the outputs."}

    def read(self, path: str) -> Json:
        """A JSON schema among the pipeline's files."""
        with suppress(OSError, ValueError, SchemaError):
            document = json.loads((self._pipeline.folder / path).read_bytes())
            if isinstance(document, dict):
                validator_for(document, Draft202012Validator).check_schema(document)
                return document
        raise Unavailable(f"The pipeline {self._pipeline.name} has no valid {path}.")

    def is_split_into_rows(self, name: str) -> bool:
        """Whether one statement of the pipeline takes this parameter to a reader of sheets."""
        use = rf"params\.{re.escape(name)}\b"
        rest_of_statement = r"(?:(?!params\.).|\n(?=\s*[.|]))*?"
        reading = re.compile(rf"samplesheetToList\(\s*{use}|{use}{rest_of_statement}splitCsv")
        scripts = self._pipeline.folder.rglob("*.nf")
        return any(reading.search(script.read_text("latin-1")) for script in scripts)

    def describe(self) -> Json:
        shown = ("type", "format", "description", "default", "enum", "minimum", "maximum")
        parameters = []
        for name, spec in self.settable.items():
            parameter = {"name": name, "required": name in self.required}
            parameter |= {key: spec[key] for key in shown if key in spec}
            if spec.get("schema"):
                parameter["columns"] = list(row_schema(self.read(spec["schema"]))["properties"])
            parameters.append(parameter)
        commit = {"commit": self._pipeline.commit} if self._pipeline.commit else {}
        description = self.document.get("description", "")
        return {
            "name": self._pipeline.name,
            "description": description,
            **commit,
            "parameters": parameters,
        }


def row_schema(sheet_schema: Json) -> Json:
    return {"properties": {}, **sheet_schema.get("items", sheet_schema)}


def alternatives(spec: Json) -> Iterator[Json]:
    """nf-core writes an optional column as `anyOf` a path and nothing."""
    yield spec
    for choice in (*spec.get("anyOf", []), *spec.get("oneOf", [])):
        yield from alternatives(choice)


def types_of(spec: Json) -> set[str]:
    declared = (option.get("type", []) for option in alternatives(spec))
    return {name for types in declared for name in ([types] if isinstance(types, str) else types)}


def path_format(spec: Json) -> str | None:
    formats = (option.get("format") for option in alternatives(spec))
    return next((name for name in formats if name in PATH_FORMATS), None)


def coerce(value: Any, spec: Json) -> Any:
    """A sheet's cells are all text, and clients often send a number as text, or the reverse."""
    types = types_of(spec)
    if type(value) is int and types == {"string"}:
        return str(value)
    if isinstance(value, str) and "string" not in types:
        if "boolean" in types and value.lower() in ("true", "false"):
            return value.lower() == "true"
        if types & {"integer", "number"} and NUMBER.fullmatch(value):
            value = int(value) if value.lstrip("+-").isdigit() else float(value)
    if isinstance(value, float) and types == {"integer"} and value.is_integer():
        return int(value)
    return value


def _fixed_value(value: Any, spec: Json) -> Any:
    """YAML 1.2 reads a bare `no` in the settings as text, which Nextflow would take for true."""
    types = types_of(spec)
    may_be_boolean = "boolean" in types or not (types or "enum" in spec)
    return BOOLEAN_WORDS.get(str(value).lower(), value) if may_be_boolean else value


def require_shell_safe(value: Any, spec: Json) -> None:
    """Refuse a value that a shell could take for more than text."""
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return
    if not isinstance(value, str):
        raise InvalidInput("it must be a word, a finite number, true or false.")
    offered = (
        v for option in alternatives(spec) for v in (option.get("default"), *option.get("enum", []))
    )
    if not (SHELL_SAFE_WORD.fullmatch(value) or NUMBER.fullmatch(value) or value in offered):
        raise InvalidInput(
            f"{value[:80]!r} is not one plain word.",
            "Use letters, digits and _ . : + @ % = - with no space, slash or leading dash.",
        )


def validate(values: Json, schema: Json) -> None:
    # An empty registry keeps the validator from fetching a remote `$ref`.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    problems = []
    for error in validator.iter_errors(values):
        advice = error.schema.get("errorMessage") if isinstance(error.schema, dict) else None
        where = "".join(f"{part}: " for part in error.absolute_path)
        problems.append(f"{where}{error.message[:200]}{f' ({advice})' if advice else ''}.")
    if problems:
        raise InvalidInput(" ".join(problems[:5]), "pipeline_list shows what the pipeline takes.")
