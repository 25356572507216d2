import json
import re
import shutil
from pathlib import Path

import pytest
from support import INSTALLS, ROOT, STACKS, run

import gpureel


@pytest.mark.parametrize("install", ["wheel", "pip-git", "cargo-git", "prefix"])
def test_each_install_captures_and_replays(install, tmp_path):
    command, cache = INSTALLS / install / "bin/gpureel", tmp_path / "cache"
    shutil.copy(STACKS[0] / "vector_add", "vector_add")
    assert "are right" in run(command, "capture", "--sim", "--", "./vector_add", XDG_CACHE_HOME=cache)
    Path("vector_add").unlink()
    replay = json.loads(run(command, "replay", "--sim", "--json", "vector_add.reel", XDG_CACHE_HOME=cache))
    assert (replay["verdict"], replay["launches"]) == ("identical", 1)


@pytest.mark.parametrize("install", ["wheel", "pip-git"])
def test_the_module_needs_no_other_package_and_finds_its_own_command(install, captured):
    script = (
        f"import gpureel; print(gpureel.open({str(captured)!r}).replay(sim=True).verdict, gpureel._native.command())"
    )
    verdict, command = run(INSTALLS / install / "bin/python", "-I", "-c", script, PATH="").split()
    assert (verdict, Path(command)) == ("identical", (INSTALLS / install / "bin/gpureel").resolve())


@pytest.mark.parametrize("install", ["wheel", "pip-git", "prefix"])
def test_man_pages_and_completions_are_installed(install):
    share = INSTALLS / install / "share"
    for name in "man/man1/gpureel.1", "bash-completion/completions/gpureel", "zsh/site-functions/_gpureel":
        assert "replay" in (share / name).read_text()


def test_the_wheel_is_manylinux_down_to_its_embedded_libraries():
    (wheel,) = (INSTALLS / "dist").iterdir()
    assert re.fullmatch(rf"gpureel-{gpureel.__version__}-cp310-abi3-\S*manylinux_2_17_x86_64\S*\.whl", wheel.name)
    package = Path(gpureel.__file__).parent
    assert (package / "py.typed").exists() and ROOT not in package.parents
    # The embedded libraries lie in these as they are, so their needs show too.
    for binary in INSTALLS / "wheel/bin/gpureel", package / "_native.abi3.so":
        assert max(map(int, re.findall(rb"GLIBC_2\.(\d+)[.\d]*\0", binary.read_bytes()))) <= 17


def test_the_public_names_have_docstrings_and_true_stubs():
    import gpureel.tracesmith

    for module in gpureel, gpureel.tracesmith:
        for thing in [getattr(module, name) for name in module.__all__] + [gpureel.open, gpureel.range]:
            members = [it for name, it in vars(thing).items() if callable(it) and not name.startswith("_")]
            assert all(it.__doc__ for it in [thing, *members]), thing
    run(INSTALLS / "wheel/bin/python", "-m", "mypy.stubtest", "gpureel._native", "--ignore-missing-stub")
