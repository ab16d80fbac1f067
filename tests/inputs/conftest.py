import pytest


@pytest.fixture(scope="session")
def file(tmp_path_factory):
    """Writes text or bytes to a file whose name says nothing true of it."""
    path = tmp_path_factory.mktemp("inputs") / "input.gz"

    def write(content):
        path.unlink(missing_ok=True)  # an array may still be mapped from it
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
