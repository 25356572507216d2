"""Where things are installed, and programs on the simulated GPU."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
H200 = ROOT / "testdata/h200"
INSTALLS = Path(os.environ["GPUREEL_INSTALLS"])
STACKS = sorted((INSTALLS / "programs").iterdir())
COMMAND = Path(sys.executable).with_name("gpureel")

# `step` launches two kernels, and `result` copies a value to the host.
PRELUDE = """
import ctypes, functools, os, sys, threading, warnings
import gpureel
warnings.simplefilter("error", gpureel.TraceWarning)

@functools.cache
def steps():
    library = ctypes.CDLL(os.environ["STEPS"])
    library.result.restype = ctypes.c_float
    return library

def step(by=1):
    steps().step(ctypes.c_float(by))

def result():
    return steps().result()
"""


def run(*line, status=0, **variables):
    """Gives a command's stdout."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    ran = subprocess.run([*map(str, line)], capture_output=True, text=True, env=environment, timeout=240)
    assert ran.returncode == status, f"{line}\n{ran.stdout}{ran.stderr}"
    return ran.stdout


def simulate(script, stack=STACKS[0], subcommand="run", python=sys.executable, **variables):
    """Runs a script in a process of its own, on the simulated GPU, and gives its stdout."""
    Path("script.py").write_text(PRELUDE + textwrap.dedent(script))
    line = [COMMAND, *subcommand.split(), "--sim", "--", python, "script.py"]
    return run(*line, STEPS=stack / "libsteps.so", **variables)


def column(table, name):
    return [row[table.columns.index(name)] for row in table]
