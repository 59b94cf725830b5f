"""The demo as a newcomer runs it, on a Kafka of its own."""

import json
import os
import re
import signal
import subprocess
import sys

from tests.support.deploy import get, running

DEMO = [sys.executable, "-m", "stream_cluster", "demo", "--set=http.port=0"]


def start(tmp_path, *options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return running(*DEMO, *options, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}, process_group=0, **pipes)


def test_every_event_is_labelled_with_its_group(tmp_path):
    with start(tmp_path, "--seconds=2", "--json") as demo:
        output, progress = demo.communicate()
    assert demo.returncode == 0, progress

    summary = json.loads(output)
    assert (summary["sent"], summary["labelled"], summary["repeated"]) == (4000, 4000, 0)
    main_groups = [max(cluster["shoppers"].items(), key=lambda item: item[1]) for cluster in summary["clusters"]]
    assert sorted(name for name, _ in main_groups) == ["browser", "hurried", "planner", "regular"]
    assert sum(count for _, count in main_groups) > 0.99 * 4000


def test_ctrl_c_ends_it_with_a_summary_and_leaves_nothing(tmp_path):
    with start(tmp_path) as demo:
        progress = ""
        while "events/s" not in progress:
            progress += (line := demo.stderr.readline())
            assert line, progress
        get(re.search(r"Dashboard: (\S+)", progress)[1])
        os.killpg(demo.pid, signal.SIGINT)
        output, rest = demo.communicate()

    assert demo.returncode == 0, rest
    assert "Traceback" not in progress + rest
    assert re.match(r"Read back from the labels topic: ([\d,]+) labels for \1 events", output)
    assert list(tmp_path.iterdir()) == []
