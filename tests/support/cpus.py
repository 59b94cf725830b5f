"""Runs tests with the kernels compiled for a lesser CPU than this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from stream_cluster.kernels.vectors import cpu_has

_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt"}

lesser_cpus = pytest.mark.parametrize(
    "cpu",
    [
        pytest.param({"NUMBA_CPU_NAME": "generic"}, id="generic"),
        pytest.param(_AVX2, id="avx2", marks=pytest.mark.skipif(not cpu_has("avx512f"), reason="no lesser than this")),
    ],
)


def pass_on(cpu: dict[str, str], cache: Path, *tests: str) -> None:
    environment = os.environ | cpu | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
