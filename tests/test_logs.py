import json
import logging

import pytest

from stream_cluster.config.root import LogConfig
from stream_cluster.runtime import logs


@pytest.fixture
def log():
    handlers = logging.root.handlers[:]
    yield logging.getLogger("stream_cluster.test")
    logging.root.handlers[:] = handlers


def test_json_lines_carry_the_facts_and_a_throttle_counts_what_it_held_back(log, capsys, monkeypatch):
    logs.configure(LogConfig(format="json"))
    throttle = logs.Throttle(log, interval_s=10)
    for now in (0, 1, 2, 11):
        monkeypatch.setattr(logs.time, "monotonic", lambda now=now: now)
        throttle.log(logging.WARNING, "kind", "100% bad", offset=now)
    entries = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert [(each["message"], each["offset"], each.get("count")) for each in entries] == [
        ("100% bad", 0, None),
        ("100% bad", 11, 3),
    ]


def test_users_text_cannot_forge_a_line_or_steer_the_terminal(log, capsys):
    logs.configure(LogConfig(format="text"))
    log.warning("bad: %s", "é\n\x1b[2J")
    assert capsys.readouterr().err.endswith("warning bad: é\\n\\x1b[2J\n")
