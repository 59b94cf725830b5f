"""What a start has to import and compile."""

import subprocess
import sys

import pytest


def printed_by(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.strip()


def test_the_default_path_imports_neither_scipy_nor_scikit_learn():
    script = """
import sys
from tests.support.streams import *
rng = np.random.default_rng(0)
replay_phases([blobs(rng, (0, 1, 2, 3), 3000), blobs(rng, (0, 1, 2, 4), 3000)], 100, "model.k=4")
print([name for name in ("scipy.optimize", "scipy.spatial", "sklearn") if name in sys.modules])
"""
    assert printed_by(script) == "[]"


@pytest.mark.parametrize(("algorithm", "is_needed"), [("minibatch-kmeans", False), ("gmm", True)])
def test_json_labels_get_the_transcoder_ready_only_if_they_have_a_probability(algorithm, is_needed):
    script = f"""
from stream_cluster import Config
from stream_cluster.formats.json.transcoder import transcode
from stream_cluster.worker.warm_up import warm_up_codec
warm_up_codec(Config(input={{"topic": "events", "format": "json"}}, model={{"algorithm": "{algorithm}"}}))
print(bool(transcode.signatures))
"""
    assert printed_by(script) == str(is_needed)


@pytest.mark.parametrize(("can_save", "helped"), [(True, [True, False]), (False, [False, False])])
def test_a_second_core_compiles_a_fit_only_if_the_cache_lacks_kernels_and_can_keep_them(can_save, helped, tmp_path):
    script = f"""
import asyncio, os
from unittest.mock import AsyncMock, Mock
os.environ["NUMBA_CACHE_DIR"] = {str(tmp_path)!r}
from stream_cluster import Config
from stream_cluster.kafka.records.batch_reader import Fetched
from stream_cluster.kernels import jit
from stream_cluster.worker import warm_up
if not {can_save}:
    jit._KernelCache._save_overload = Mock(side_effect=PermissionError())
warm_up.warm_up_transport = lambda: Fetched("", warm_up.np.zeros(0, "u1")).add(0, 0, 0, 0)
warm_up.warm_up_codec, warm_up.available_cpus, warm_up.cache_kernels = Mock(), lambda: 2, AsyncMock()
asyncio.run(warm_up.warm_up_worker(Config()))
print(warm_up.cache_kernels.called)
"""
    assert [printed_by(script) for _ in helped] == list(map(str, helped))
