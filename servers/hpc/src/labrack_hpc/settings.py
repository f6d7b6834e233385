"""Settings of the HPC server."""

from typing import Literal, Self

from pydantic import ByteSize, Field, model_validator

from labrack_shared import Section, Settings
from labrack_shared.settings import AbsolutePath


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

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.path) == bool(self.url) or bool(self.url) != bool(self.revision):
            raise ValueError("give either `path`, or `url` and `revision`")
        return self


class Pipelines(Section):
    registered: list[PipelineSource] = []
    """Pipelines beside the shipped ones: `name`, and `path` or `url` and `revision`."""
    executor: Literal["local", "slurm"] = "local"
    """Where tasks run. For another executor, set `process.executor` in `config`."""
    config: AbsolutePath | None = None
    """The administrator's own Nextflow configuration. It is read last, so it decides."""
    max_cpus: int | None = Field(default=None, gt=0)
    """The most CPUs that a task gets. With the local executor, also all of a run's tasks."""
    max_memory: ByteSize | None = Field(default=None, ge=2**20)
    """The most memory that a task asks for. With the local executor, also all of a run's tasks."""
    max_hours: float | None = Field(default=None, gt=0)
    """The most time that a task asks for."""
    max_tasks: int = Field(default=100, gt=0)
    """How many tasks of one run may be queued or running at once."""


class Slurm(Section):
    queue: str | None = Field(default=None, pattern=r"^\w[\w.,-]*$")
    """The partition for pipelines' tasks and other jobs; the cluster's default if unset."""
    account: str | None = Field(default=None, pattern=r"^\w[\w.-]*$")
    """The account that they are charged to."""
    job_options: list[str] = ["--cpus-per-task=2", "--mem=4G", "--time=12:00:00"]
    """`sbatch` options for jobs that are not pipelines, such as `--gpus=1`."""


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
    slurm: Slurm = Slurm()
    transcription: Transcription = Transcription()
    repositories: Repositories = Repositories()
