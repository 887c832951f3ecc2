import pytest

from hwrc import progress


@pytest.fixture
def read_log(capsys):
    """Return a function that returns the messages logged since its last call."""
    with progress.shown():
        yield lambda: capsys.readouterr().err


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes under `tmp_path` and returns the path."""

    def write_content(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def write_csv(write_file):
    """Return a function that writes a data frame under `tmp_path` and returns the path."""

    def write_frame(frame, name="x.csv", **options):
        return write_file(name, frame.to_csv(index=False, **options))

    return write_frame
