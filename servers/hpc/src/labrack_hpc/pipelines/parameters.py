"""From the parameters that a user gave to those that Nextflow gets."""

import re
from typing import Any

from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.inputs import RunInputs
from labrack_hpc.pipelines.schema import OUTDIR, PipelineSchema, row_schema, validate
from labrack_hpc.pipelines.sheets import add_sheet, error_location, is_sheet
from labrack_hpc.pipelines.values import (
    KIND,
    Json,
    coerce,
    is_offered,
    path_format,
    require_shell_safe,
    types_of,
)
from labrack_shared import InvalidInput, normal_path
from labrack_shared.files import require_in_session
from labrack_shared.paths import SANDBOX_MOUNT

DESCRIBED_AS_PATH = re.compile(r"(?i)\W*(\w+\W+){0,4}(path|file|folder|directory)\b")


def check(pipeline: Pipeline, given: Json, inputs: RunInputs) -> Json:
    """Nextflow's parameters, except `outdir`. The files that they name are added to `inputs`."""
    schema = PipelineSchema(pipeline)
    params = {}
    for name, value in given.items():
        if name not in schema.settable:
            raise schema.not_settable(name)
        with error_location(name):
            if name == OUTDIR:
                _check_outdir(value, inputs)
            else:
                params[name] = _value(name, value, schema.settable[name], schema, inputs)
    shown = {name: _with_session_paths(value, inputs) for name, value in params.items()}
    outdir = {OUTDIR: SANDBOX_MOUNT} if OUTDIR in schema.declared else {}
    # Defaults are not validated, except that a required parameter may rely on its default.
    validate(schema.required_defaults | shown | pipeline.fixed | outdir, schema.document)
    return params | pipeline.fixed


def _value(name: str, value: Any, spec: Json, schema: PipelineSchema, inputs: RunInputs) -> Any:
    if isinstance(value, list) and "array" in types_of(spec):
        item = {**spec, "type": "string", **spec.get("items", {})}
        return [_value(name, each, item, schema, inputs) for each in value]
    value = coerce(value, spec)
    path_kind = path_format(spec) or ("file-path" if spec.get("schema") else None)
    if not (path_kind and isinstance(value, str)):
        _refuse_undeclared_path(value, spec, inputs)
        require_shell_safe(value, spec)
        return value
    if path_kind != "directory-path" and is_sheet(name, spec, value, schema):
        sheet_schema = schema.read(spec["schema"]) if spec.get("schema") else {}
        if inputs.files.stat(value).kind != "folder" or sheet_schema:
            rule = schema.pipeline.rules.get(name)
            return add_sheet(inputs, normal_path(value), row_schema(sheet_schema), rule)
    return inputs.add(value, path_kind)


def _refuse_undeclared_path(value: Any, spec: Json, inputs: RunInputs) -> None:
    """As text it would name nothing in the run. It is not staged on a guess: it may be a script."""
    if KIND in spec or not isinstance(value, str) or is_offered(value, spec):
        return
    if DESCRIBED_AS_PATH.match(spec.get("description", "")) and (
        "/" in value or inputs.files.exists(value)
    ):
        raise InvalidInput(
            f"the pipeline does not declare it as a path, so the run would not get {value[:80]!r}.",
            "Ask the administrator to give its `kind` in the pipeline's `rules`.",
        )


def _with_session_paths(value: Any, inputs: RunInputs) -> Any:
    if isinstance(value, list):
        return [_with_session_paths(each, inputs) for each in value]
    return inputs.as_session_path(value) if isinstance(value, str) else value


def _check_outdir(value: Any, inputs: RunInputs) -> None:
    if not isinstance(value, str):
        raise InvalidInput("it must be a folder's path.")
    require_in_session(value)
    if inputs.files.exists(value) and inputs.files.stat(value).kind != "folder":
        raise InvalidInput(f"{value!r} is not a folder.")
