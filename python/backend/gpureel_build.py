"""maturin's build backend, with the command added: maturin builds either a module or a program, and a wheel needs both."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import maturin
from maturin import get_requires_for_build_editable, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

_DATA = Path("target/wheel-data")
_Settings = dict[str, Any] | None


def _begin() -> None:
    if shutil.which("cargo") is None:
        raise SystemExit("building gpureel needs Rust, and cargo is not on PATH; see https://rustup.rs")
    shutil.rmtree(_DATA, ignore_errors=True)
    _DATA.mkdir(parents=True)


def _add_command() -> None:
    _begin()
    # Naming the module too gives the dependencies the features that it needs, so that each is compiled once.
    line = "cargo build --release --locked --package gpureel --package gpureel-python --bin gpureel"
    messages = subprocess.check_output([*line.split(), "--message-format=json-render-diagnostics"])
    (built,) = filter(None, (json.loads(message).get("executable") for message in messages.splitlines()))
    os.mkdir(_DATA / "scripts")
    shutil.copy(built, _DATA / "scripts/gpureel")
    subprocess.check_call([built, "manual", _DATA / "data/share/man/man1"])
    for shell, name in [
        ("bash", "bash-completion/completions/gpureel"),
        ("zsh", "zsh/site-functions/_gpureel"),
        ("fish", "fish/vendor_completions.d/gpureel.fish"),
    ]:
        script = _DATA / "data/share" / name
        script.parent.mkdir(parents=True)
        script.write_bytes(subprocess.check_output([built, "completions", shell]))


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: _Settings = None) -> str:
    _begin()
    return str(maturin.prepare_metadata_for_build_wheel(metadata_directory, config_settings))


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_wheel(wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None) -> str:
    _add_command()
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    _add_command()
    return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))


def build_sdist(sdist_directory: str, config_settings: _Settings = None) -> str:
    _begin()
    return str(maturin.build_sdist(sdist_directory, config_settings))
