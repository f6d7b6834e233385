"""The pipeline tools."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from labrack_hpc import slurm
from labrack_hpc.pipelines import listing
from labrack_hpc.pipelines.catalog import PipelineCatalog
from labrack_hpc.pipelines.environment import BACKEND, NextflowBackend
from labrack_hpc.pipelines.nextflow import NEXTFLOW
from labrack_hpc.pipelines.schema import PipelineSchema
from labrack_shared import Brief, Call, InvalidInput, JobRequest, Settings, Toolset, Unavailable

FETCH_WAIT_SECONDS = 5

mcp = Toolset()
mcp.job_backends[BACKEND] = NextflowBackend


@mcp.provide
async def catalog(settings: Settings) -> AsyncIterator[PipelineCatalog]:
    pipelines = PipelineCatalog(settings)
    try:
        yield pipelines
    finally:
        await asyncio.to_thread(pipelines.close)


@mcp.tool(read_only=True)
def pipeline_list(
    catalog: PipelineCatalog, pipeline: str | None = None, parameters: list[str] | None = None
) -> Brief:
    """List the Nextflow pipelines that pipeline_run can run, with their parameters.

    Args:
        pipeline: Show only this one.
        parameters: Its names or groups to explain.
    """
    if parameters:
        if not pipeline:
            raise InvalidInput("`parameters` needs `pipeline`.", "Name the pipeline too.")
        schema = PipelineSchema(catalog.get(pipeline, FETCH_WAIT_SECONDS))
        return listing.details(listing.describe(schema, parameters))
    deadline = time.monotonic() + FETCH_WAIT_SECONDS
    listed: list[dict[str, Any]] = []
    for name in [pipeline] if pipeline else catalog.names:
        try:
            schema = PipelineSchema(catalog.get(name, deadline - time.monotonic()))
            listed.append(listing.describe(schema))
        except Unavailable as error:
            listed.append({"name": name, "problem": error.message})
    return listing.overview(listed)


@mcp.tool(destructive=True, needs=[NEXTFLOW, slurm.needed_by("pipelines.executor")])
def pipeline_run(
    call: Call,
    catalog: PipelineCatalog,
    pipeline: str,
    params: dict[str, Any] | None = None,
    resume: str | None = None,
) -> JobRequest | dict[str, Any]:
    """Start a Nextflow pipeline on the session's files. Answers with a job; job_status gives its
    tasks, then its outputs or the failing task's stderr.

    Args:
        pipeline: A name from pipeline_list.
        params: Its parameters. Paths are the session's, or in /lab.
        resume: An earlier job_id, whose finished tasks and params are reused.
    """
    # Only now, so that an idle server does not hold the readers of sheets in memory.
    from labrack_hpc.pipelines.submit import submit

    return submit(call, catalog.get(pipeline.strip(), FETCH_WAIT_SECONDS), params or {}, resume)
