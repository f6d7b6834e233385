"""A pipeline's `nextflow_schema.json`: what users may set, and what they must."""

import difflib
import json
import re
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry

from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.values import Json, with_rule
from labrack_shared import InvalidInput, Unavailable

OUTDIR = "outdir"
# nf-core's pipelines load configuration from these, send mail and requests to them, or run them as
# Groovy templates.
RESERVED = re.compile(r"(^|_)(config|email|hook_url|methods_description)(_|$)")


class PipelineSchema:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        if not (pipeline.folder / "main.nf").is_file():
            raise Unavailable(f"The pipeline {pipeline.name} has no main.nf.")
        self.document = self.read("nextflow_schema.json")
        named = self.document.get("$defs", {}) | self.document.get("definitions", {})
        self.group_of: dict[str, str] = {
            name: group.get("title", key)
            for key, group in named.items()
            for name in group.get("properties", {})
        }
        groups = [self.document, *named.values(), *self.document.get("allOf", [])]
        self.declared: dict[str, Json] = {
            name: spec for group in groups for name, spec in group.get("properties", {}).items()
        }
        required = {name for group in groups for name in group.get("required", [])}
        defaults = {n: spec["default"] for n, spec in self.declared.items() if "default" in spec}
        self.required_defaults = {name: defaults[name] for name in required & defaults.keys()}
        self.required = required - {OUTDIR, *defaults, *pipeline.fixed}
        if unknown := pipeline.rules.keys() - self.declared.keys():
            raise Unavailable(
                f"The settings have a rule for {min(unknown)}, which {pipeline.name} does not take."
            )
        self.settable = {
            name: with_rule(spec, pipeline.rules.get(name))
            for name, spec in self.declared.items()
            if name in pipeline.rules
            or not (spec.get("hidden") or name in pipeline.fixed or RESERVED.search(name))
        }
        self.settable[OUTDIR] = {"type": "string", "description": "A folder for the outputs."}

    def read(self, path: str) -> Json:
        """A JSON schema among the pipeline's files."""
        with suppress(OSError, ValueError, SchemaError):
            document = json.loads((self.pipeline.folder / path).read_bytes())
            if isinstance(document, dict):
                validator_for(document, Draft202012Validator).check_schema(document)
                return document
        raise Unavailable(f"The pipeline {self.pipeline.name} has no valid {path}.")

    def is_split_into_rows(self, name: str) -> bool:
        """Whether one statement of the pipeline takes this parameter to a reader of sheets."""
        use = rf"params\.{re.escape(name)}\b"
        rest_of_statement = r"(?:(?!params\.).|\n(?=\s*[.|]))*?"
        # Lines alone may be any text, but here each is opened as a file.
        lines_of_paths = rf"(?:readLines|splitText){rest_of_statement}\bfile\("
        reader = rf"{use}{rest_of_statement}(?:splitCsv|{lines_of_paths})"
        reading = re.compile(rf"samplesheetToList\(\s*{use}|{reader}")
        scripts = self.pipeline.folder.rglob("*.nf")
        return any(reading.search(script.read_text("latin-1")) for script in scripts)

    def not_settable(self, name: str) -> InvalidInput:
        if name in self.declared:
            return InvalidInput(f"Only the administrator can set {name}.", "Leave it out.")
        near = difflib.get_close_matches(name[:80], self.settable, 1)
        hint = f" Did you mean {near[0]}?" if near else ""
        return InvalidInput(
            f"{self.pipeline.name} has no parameter {name[:80]!r}.{hint}",
            "pipeline_list shows what the pipeline takes.",
        )


def row_schema(sheet_schema: Json) -> Json:
    row = sheet_schema.get("items", sheet_schema)
    # nf-validation declares a list with no header as one column with no name.
    if list(row.get("properties", {})) == [""]:
        row = row["properties"][""]
    return {"properties": {}, **row}


def validate(values: Any, schema: Json) -> None:
    # An empty registry keeps the validator from fetching a remote `$ref`.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    problems = []
    for error in validator.iter_errors(values):
        advice = error.schema.get("errorMessage") if isinstance(error.schema, dict) else None
        where = "".join(f"{part}: " for part in error.absolute_path)
        problems.append(f"{where}{error.message[:200]}{f' ({advice})' if advice else ''}.")
    if problems:
        raise InvalidInput(" ".join(problems[:5]), "pipeline_list shows what the pipeline takes.")
