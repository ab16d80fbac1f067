"""Workers as SLURM jobs, which dask-jobqueue writes, submits and cancels."""

import logging
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from gpubio.cluster.deploy.config import SlurmConfig
from gpubio.cluster.state import State
from gpubio.errors import GpubioError, import_extra

log = logging.getLogger(__name__)


def make_job(config: SlurmConfig, number: int, address: str, state: State, encrypted: bool, insecure: bool) -> Any:
    options = ["--device", "auto" if config.gpus else "cpu"]
    options += ["--tls", shlex.quote(str(state.certificates))] * encrypted
    options += ["--insecure"] * insecure + ["--no-warm"] * (not config.warm)
    return import_extra("dask_jobqueue.slurm", "slurm", "A cluster on SLURM").SLURMJob(
        address,
        name=f"{config.name}-{number}",
        job_name=f"gpubio-{config.name}",
        cores=config.cores,
        memory=str(config.memory),
        processes=1,
        queue=config.partition,
        account=config.account,
        walltime=config.walltime,
        job_extra_directives=[
            f'--output="{state.logs}/{config.name}-{number}.log"',
            *[f"--gres=gpu:{config.gpus}"] * bool(config.gpus),
            *config.directives,
        ],
        job_script_prologue=list(config.prologue),
        python=f"exec {shlex.quote(str(Path(config.python or sys.executable).expanduser()))} -P",
        worker_command="gpubio worker",
        worker_extra_args=options,
        # What a user's own settings for dask-jobqueue say of these is meant for Dask's worker, not for ours.
        interface="",
        death_timeout=60,
    )


@asynccontextmanager
async def submitted_jobs(
    config: SlurmConfig, address: str, state: State, encrypted: bool, insecure: bool
) -> AsyncIterator[None]:
    jobs = []
    try:
        for number in range(config.jobs):
            jobs.append(job := make_job(config, number, address, state, encrypted, insecure))
            try:
                await job.start()
            except FileNotFoundError:
                raise GpubioError("sbatch was not found. Start this cluster on a SLURM login node.") from None
            except (RuntimeError, ValueError) as error:
                raise GpubioError(f"SLURM refused the job: {str(error).rpartition('stderr:')[2].strip()}") from None
        log.info("submitted SLURM jobs %s; each joins when it starts", ", ".join(job.job_id for job in jobs))
        yield
    finally:
        for job in jobs:
            await job.close()
