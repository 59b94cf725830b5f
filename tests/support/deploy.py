"""Where the deployment files are, and ways to run the programs that check them."""

import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SCRIPTS = Path(sysconfig.get_path("scripts"))


def output_of(*command: object, **options: object) -> str:
    """Run a program, which must succeed."""
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextmanager
def running(*command: object, **options: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([str(part) for part in command], **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


def wait_for(condition: Callable[[], object], process: subprocess.Popen, timeout_s: float = 120) -> None:
    """Wait for a running program to make the condition true. It may refuse connections meanwhile."""
    deadline = time.monotonic() + timeout_s
    while True:
        with suppress(OSError):
            if condition():
                return
        assert process.poll() is None, f"{process.args[0]} ended with {process.returncode}"
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def get(url: str) -> str:
    with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
        return response.read().decode()
