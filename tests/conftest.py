import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder with the Zoo agents and real logs. Tests that need it skip without it."""
    folder = Path(os.environ.get("WISLSTD_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "zoo").is_dir():
        pytest.skip("set WISLSTD_SHARED to a folder with zoo/ and logs/")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Keep cached ground truth out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WISLSTD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
