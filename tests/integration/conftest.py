from contextlib import closing

import pytest

from tests.support.workers import Deployment


@pytest.fixture
def deployment(kafka, topic, tmp_path):
    with closing(Deployment(kafka, topic, tmp_path)) as deployment:
        yield deployment
