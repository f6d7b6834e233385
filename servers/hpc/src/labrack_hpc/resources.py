"""What a submitted command may use."""

import math
from dataclasses import dataclass

from labrack_hpc.settings import Commands
from labrack_shared import LimitExceeded, Settings, format_bytes

PROCESSES_PER_CPU = 64


@dataclass(frozen=True)
class Resources:
    cpus: int
    memory: int
    hours: float
    gpus: int

    @classmethod
    def asked(
        cls,
        settings: Settings,
        cpus: int,
        memory_gb: float | None,
        hours: float | None,
        gpus: int,
    ) -> "Resources":
        """A request past a cap is refused, since less could fail hours later."""
        caps, sandbox = settings[Commands], settings.sandbox
        memory = min(sandbox.max_memory, caps.max_memory) if memory_gb is None else memory_gb * 1e9
        self = cls(cpus, round(memory), hours or min(caps.hours, caps.max_hours), gpus)
        max_gpus = caps.max_gpus if caps.backend == "slurm" and sandbox.backend != "docker" else 0
        for wanted, cap, name in (
            (self.cpus, caps.max_cpus, f"{caps.max_cpus} CPUs"),
            (self.memory, caps.max_memory, f"{format_bytes(caps.max_memory)} of memory"),
            (self.hours, caps.max_hours, f"{caps.max_hours:g} hours"),
            (self.gpus, max_gpus, f"{max_gpus} GPUs"),
        ):
            if wanted > cap:
                raise LimitExceeded(
                    f"A job may have at most {name} here.",
                    "Ask for less, or ask the administrator to raise the limit.",
                )
        return self

    def sbatch_options(self) -> list[str]:
        return [
            *("--nodes=1", "--ntasks=1", f"--cpus-per-task={self.cpus}"),
            f"--mem={math.ceil(self.memory / 2**20)}M",
            f"--time={max(1, math.ceil(round(self.hours * 60, 6)))}",  # 0 means no limit.
            *([f"--gres=gpu:{self.gpus}"] if self.gpus else []),
        ]

    def applied_to(self, settings: Settings) -> Settings:
        """The sandbox's settings, with this job's limits in place of an interpreter's."""
        sandbox = settings.sandbox
        limits = {
            "cpus": self.cpus,
            "max_memory": self.memory,
            "max_processes": max(sandbox.max_processes, PROCESSES_PER_CPU * self.cpus),
            "max_output": settings[Commands].max_output,
        }
        return settings.model_copy(update={"sandbox": sandbox.model_copy(update=limits)})
