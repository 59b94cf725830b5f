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
