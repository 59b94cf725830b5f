import shutil
import subprocess
import sys
from pathlib import Path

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


def test_a_cached_kernel_loads_without_the_compiler_and_follows_a_change_in_what_it_calls(tmp_path):
    (package := tmp_path / "stream_cluster").mkdir()
    shutil.copytree(Path(stream_cluster.__file__).with_name("kernels"), package / "kernels")
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)

    def run_with(number):
        (package / "callee.py").write_text(
            f"from stream_cluster.kernels.jit import kernel\nnumber = kernel(lambda: {number})"
        )
        command = [sys.executable, "-B", "-c", "import stream_cluster.caller"]
        return subprocess.check_output(command, cwd=tmp_path, env={"PYTHONPATH": "."}, text=True).split()

    assert [run_with(1), run_with(1), run_with(2)] == [["2", "True"], ["2", "False"], ["4", "True"]]
