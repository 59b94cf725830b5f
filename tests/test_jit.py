import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_cluster

CALLER = """
import sys
from stream_cluster.callee import number
from stream_cluster.kernels.jit import kernel

@kernel
def doubled():
    return 2 * number()

print(doubled(), "numba.np.linalg" in sys.modules)
"""


@pytest.fixture
def package(tmp_path):
    (package := tmp_path / "stream_cluster").mkdir()
    shutil.copytree(Path(stream_cluster.__file__).with_name("kernels"), package / "kernels")
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    return package


def run_with(package, number, first="", **environment):
    (package / "callee.py").write_text(
        f"from stream_cluster.kernels.jit import kernel\nnumber = kernel(lambda: {number})"
    )
    command = [sys.executable, "-B", "-c", f"{first}import stream_cluster.caller"]
    return subprocess.check_output(
        command, cwd=package.parent, env={"PYTHONPATH": ".", **environment}, text=True
    ).split()


def test_a_cached_kernel_loads_without_the_compiler_and_follows_a_change_in_what_it_calls(package):
    assert [run_with(package, number) for number in (1, 1, 2)] == [["2", "True"], ["2", "False"], ["4", "True"]]


def test_a_cached_kernel_allocates_without_the_compiler_and_can_be_called_by_a_new_one(package):
    (package / "arrays.py").write_text(
        "import numpy as np\nfrom stream_cluster.kernels.jit import kernel\ncounted = kernel(lambda n: np.arange(n))"
    )
    script = """
from numba.core.runtime import rtsys
from stream_cluster.arrays import counted, kernel
print(counted(5).sum(), rtsys._init, kernel(cache=False)(lambda n: counted(n)[-1])(7), counted(3).sum())
"""
    printed = [run_with(package, 1, first=script)[:4] for _ in range(2)]
    assert printed == [["10", "True", "6", "3"], ["10", "False", "6", "3"]]


@pytest.mark.parametrize("trouble", ["no folder", "full", "damaged"])
def test_a_kernel_runs_whatever_is_wrong_with_the_cache(trouble, package):
    if trouble == "no folder":
        (package / "__pycache__").touch()  # A file in a folder's place stops even root.
        assert run_with(package, 1, XDG_CACHE_HOME=str(package / "__pycache__")) == ["2", "True"]
        return
    run_with(package, 1)
    if trouble == "full":
        # Room for an index but not for code, which would leave the new index pointing at the old code.
        limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000));"
        assert run_with(package, 2, first=limit) == ["4", "True"]
    else:
        for path in package.glob("__pycache__/*.nb?"):
            path.write_bytes(path.read_bytes()[:40])
    assert [run_with(package, 2), run_with(package, 2)] == [["4", "True"], ["4", "False"]]
