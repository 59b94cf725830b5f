import pytest

from stream_cluster.files.readers import table


@pytest.fixture
def save(tmp_path):
    def write(content: str | bytes, name: str = "table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """A few dozen rows to a block, so that a small file crosses many edges."""
    monkeypatch.setattr(table, "BLOCK_CHARS", 700)
    monkeypatch.setattr(table, "BLOCK_CELLS", 100)
