"""Tests of the installed packages. `cargo xtask test-packages` installs them, and runs these in the wheel's environment."""

import pytest
from support import STACKS, simulate


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # Fixtures that outlast a test write here.
        patch.chdir(tmp_path_factory.mktemp("shared"))
        yield


@pytest.fixture(params=STACKS, ids=lambda stack: f"ROCm {stack.name}")
def stack(request):
    return request.param


@pytest.fixture(scope="session")
def captured(tmp_path_factory):
    """Three steps, with values that are 1 at the start: they are 7 after launch 4, and launch 5 makes them NaN."""
    path = tmp_path_factory.mktemp("captured") / "steps.reel"
    simulate(f"""
        gpureel.prepare(capture=True)
        step()
        with gpureel.capture({str(path)!r}):
            step(2), step(2), step(float("nan"))
    """)
    return path
