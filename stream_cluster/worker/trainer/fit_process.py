"""Fits in a process of their own, where one that crashes, hangs or holds the GIL can't touch the labelling."""

import asyncio
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial

from stream_cluster.config import ModelConfig
from stream_cluster.errors import StreamClusterError
from stream_cluster.runtime.allocator import return_holes, return_large_blocks
from stream_cluster.runtime.threads import giving_way
from stream_cluster.training.groups.batch import Job, run_job
from stream_cluster.training.refit.jobs import RefitOutcome

FIT_TIMEOUT_S = 600
_CACHING_TIMEOUT_S = 60


class FitFailed(StreamClusterError):
    """The fit crashed or took too long. The next one gets a new process."""


class FitProcess:
    """The pickles pass between two processes of the same program, and are never stored."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, options: ModelConfig) -> subprocess.Popen[bytes]:
        """Start the process if it is not running, so that it loads its kernels before the first job."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __spec__.name, options.model_dump_json()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                process_group=0,  # Ctrl-C is for the worker, which ends this process itself.
            )
        return self._process

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(OSError):
                    pipe.close()

    async def run(self, job: Job, options: ModelConfig, *, is_urgent: bool) -> RefitOutcome:
        """A fit that is not urgent runs at low priority, at which a busy machine can make it ten times as slow."""
        process = self.start(options)
        try:
            async with asyncio.timeout(FIT_TIMEOUT_S):
                await asyncio.to_thread(_send, process, job, is_urgent)
                del job  # Its rows are a copy of the window, which need not last through the fit.
                return_holes()
                result = await asyncio.to_thread(_receive, process)
        except TimeoutError:
            self.close()
            raise FitFailed(f"the fit was stopped after {FIT_TIMEOUT_S} s") from None
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            cause = signal.strsignal(-process.returncode) if process.returncode < 0 else f"exit {process.returncode}"
            raise FitFailed(f"the fit's process ended ({cause}); if memory ran out, lower refit.sample") from None
        except asyncio.CancelledError:
            self.close()
            raise
        if isinstance(result, StreamClusterError):
            raise result
        return result


async def cache_kernels(options: ModelConfig) -> None:
    """Have a process compile what a fit needs, and end for lack of a job. It only saves time, so it may fail."""
    with closing(FitProcess()) as fits, suppress(OSError, subprocess.TimeoutExpired):
        process = fits.start(options)
        assert process.stdin
        process.stdin.close()
        await asyncio.to_thread(process.wait, _CACHING_TIMEOUT_S)


def _send(process: subprocess.Popen[bytes], job: Job, is_urgent: bool) -> None:
    assert process.stdin
    pickle.dump((job, is_urgent), process.stdin, pickle.HIGHEST_PROTOCOL)
    process.stdin.flush()


def _receive(process: subprocess.Popen[bytes]) -> RefitOutcome | StreamClusterError:
    assert process.stdout
    result: RefitOutcome | StreamClusterError = pickle.load(process.stdout)
    return result


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(0)


def _serve(options: ModelConfig) -> None:
    from stream_cluster.clustering.fit import warm_up

    return_large_blocks()
    gc.freeze()  # Or each full collection would walk all that Numba loaded.
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library's stray print must not land among the results.
    with suppress(Exception):  # Whatever fails here fails again in the job, and is reported from there.
        warm_up(options)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            job, is_urgent = pickle.load(sys.stdin.buffer)
            result = _attempt(job) if is_urgent else giving_way(partial(_attempt, job))
            pickle.dump(result, results, pickle.HIGHEST_PROTOCOL)
            results.flush()
            del job, result
            return_holes()


def _attempt(job: Job) -> RefitOutcome | StreamClusterError:
    try:
        return run_job(job)
    except Exception as error:
        return StreamClusterError(f"the fit failed with {type(error).__name__}: {error}")


if __name__ == "__main__":
    _serve(ModelConfig.model_validate_json(sys.argv[1]))
