"""Settings of the HPC server."""

import re
from typing import Annotated, Literal, Self

from pydantic import ByteSize, ConfigDict, Field, model_validator

from labrack_shared import Section, Settings
from labrack_shared.settings import AbsolutePath


class ValueRule(Section):
    """What the administrator says of a parameter or a column, where the schema says too little."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Literal["text", "file", "folder", "path", "glob", "sheet", "list"] | None = None
    """`path` is a file or a folder. A `sheet` starts with column names, and a `list` does not."""
    values: list[str] = []
    """The texts that users may give. They reach the pipeline as they are."""
    pattern: re.Pattern[str] | None = None
    """A regular expression for such texts. It must match the whole."""
    columns: dict[str, "ValueRule"] = {}
    """Rules for a sheet's columns by name, or for a list's by number from 1."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.allowed and (self.kind not in (None, "text") or self.columns):
            raise ValueError("`values` and `pattern` are only for text")
        if self.columns and not self.is_table:
            raise ValueError("`columns` is only for a sheet or a list")
        if any(column.is_table for column in self.columns.values()):
            raise ValueError("a column cannot be a sheet or a list")
        if not (self.kind or self.allowed or self.columns):
            raise ValueError("give `kind`, `values`, `pattern` or `columns`")
        return self

    @property
    def allowed(self) -> dict[str, object]:
        given = {"values": self.values, "pattern": self.pattern and self.pattern.pattern}
        return {key: value for key, value in given.items() if value}

    @property
    def is_table(self) -> bool:
        return self.kind in ("sheet", "list") if self.kind else bool(self.columns)


class PipelineSource(Section):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    """What users call it."""
    path: AbsolutePath | None = None
    """A folder with `main.nf` and `nextflow_schema.json`."""
    url: str | None = None
    """Or a git URL, with `revision`."""
    revision: str | None = Field(default=None, pattern=r"^\w[\w./+-]*$")
    """A tag or a full commit hash. It is fetched once and never updated."""
    profile: str | None = Field(default=None, pattern=r"^\w[\w,-]*$")
    """Nextflow profiles to use, such as `singularity`."""
    params: dict[str, str | bool | int | float] = {}
    """Parameters that the administrator fixes. Users cannot set them."""
    rules: dict[str, ValueRule] = {}
    """A parameter's kind and allowed values, in the place of its schema's. Users can set it."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.path) == bool(self.url) or bool(self.url) != bool(self.revision):
            raise ValueError("give either `path`, or `url` and `revision`")
        if both := self.params.keys() & self.rules.keys():
            raise ValueError(f"{min(both)} is in both `params` and `rules`")
        return self


class Pipelines(Section):
    registered: list[PipelineSource] = []
    """Pipelines beside the shipped ones: `name`, and `path` or `url` and `revision`."""
    executor: Literal["local", "slurm"] | None = None
    """Where tasks run. Unset: where the pipeline's profile or `config` says, else locally."""
    config: AbsolutePath | None = None
    """The administrator's own Nextflow configuration. It is read last, so it decides."""
    max_cpus: int | None = Field(default=None, gt=0)
    """The most CPUs that a task gets. With the local executor, also all of a run's tasks."""
    max_memory: ByteSize | None = Field(default=None, ge=2**20)
    """The most memory that a task asks for. With the local executor, also all of a run's tasks."""
    max_hours: float | None = Field(default=None, gt=0)
    """The most time that a task asks for."""
    max_tasks: int | None = Field(default=None, gt=0)
    """How many tasks of one run may be queued or running. Unset: the profile's, or Nextflow's."""
    variables: list[Annotated[str, Field(pattern=r"^[A-Za-z_][\w%]*\*?$")]] = []
    """Further environment variables for Nextflow and its tasks. A name may end in `*`."""


class Commands(Section):
    backend: Literal["local", "slurm"] = "local"
    """Where `job_submit` runs commands."""
    max_cpus: int = Field(default=8, gt=0)
    """The most CPUs that one may ask for."""
    max_memory: ByteSize = Field(default=ByteSize(16 * 10**9), ge=10**8)
    """The most memory that one may ask for. Unless it asks, it gets `sandbox.max_memory`."""
    hours: float = Field(default=24, gt=0)
    """How long one may run when it does not say."""
    max_hours: float = Field(default=168, gt=0)
    """The longest time that one may ask for."""
    max_gpus: int = Field(default=0, ge=0)
    """The most GPUs that one may ask for, on Slurm."""
    max_output: ByteSize = Field(default=ByteSize(100 * 10**6), gt=0)
    """A command that prints more than this is stopped."""
    slurm_options: list[str] = []
    """Further `sbatch` options for commands, such as `--qos=long`."""


class Slurm(Section):
    queue: str | None = Field(default=None, pattern=r"^\w[\w.,-]*$")
    """The partition for jobs, and for tasks if `pipelines.executor` is `slurm`."""
    account: str | None = Field(default=None, pattern=r"^\w[\w.-]*$")
    """The account that they are charged to."""
    job_options: list[str] = ["--cpus-per-task=2", "--mem=4G", "--time=12:00:00"]
    """`sbatch` options for transcriptions, such as `--gpus=1`."""


class Transcription(Section):
    model: str = "small"
    """A faster-whisper model: a size, a Hugging Face repository or a folder's absolute path."""
    backend: Literal["local", "slurm"] = "local"
    """Where transcription runs."""
    device: Literal["cpu", "cuda", "auto"] = "cpu"
    """What runs the model."""
    compute_type: str = "int8"
    """CTranslate2's precision, such as `float16` on a GPU."""
    threads: int = Field(default=2, gt=0)
    """CPU threads for one transcription."""
    beam_size: int = Field(default=5, gt=0)
    """The width of the search; 1 is faster and a little less accurate."""
    max_hours: float = Field(default=24, gt=0)
    """The longest recording."""


class Repositories(Section):
    max_size: ByteSize = Field(default=ByteSize(10**9), gt=0)
    """The most that a repository may take: downloaded, unpacked or read."""
    max_files: int = Field(default=100_000, gt=0)
    """The most files that it may hold."""
    max_commits: int = Field(default=20_000, gt=0)
    """How many of the latest commits the history covers."""
    timeout_seconds: float = Field(default=300, gt=0)
    """How long fetching and analysing one may take."""


class HpcSettings(Settings):
    pipelines: Pipelines = Pipelines()
    commands: Commands = Commands()
    slurm: Slurm = Slurm()
    transcription: Transcription = Transcription()
    repositories: Repositories = Repositories()
