"""A pipeline's `nextflow_schema.json`: what users may set, and what they must."""

import json
import re
from contextlib import suppress

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry

from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.values import Json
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
        groups = self.document.get("$defs", {}) | self.document.get("definitions", {})
        groups = [self.document, *groups.values(), *self.document.get("allOf", [])]
        self.declared: dict[str, Json] = {
            name: spec for group in groups for name, spec in group.get("properties", {}).items()
        }
        required = {name for group in groups for name in group.get("required", [])}
        defaults = {n: spec["default"] for n, spec in self.declared.items() if "default" in spec}
        self.required_defaults = {name: defaults[name] for name in required & defaults.keys()}
        self.required = required - {OUTDIR, *defaults, *pipeline.fixed}
        self.settable = {
            name: spec
            for name, spec in self.declared.items()
            if not (spec.get("hidden") or name in pipeline.fixed or RESERVED.search(name))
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
        reading = re.compile(rf"samplesheetToList\(\s*{use}|{use}{rest_of_statement}splitCsv")
        scripts = self.pipeline.folder.rglob("*.nf")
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
        about = {"name": self.pipeline.name, "description": self.document.get("description", "")}
        commit = {"commit": self.pipeline.commit} if self.pipeline.commit else {}
        return about | commit | {"parameters": parameters}


def row_schema(sheet_schema: Json) -> Json:
    return {"properties": {}, **sheet_schema.get("items", sheet_schema)}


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
