import re
from pathlib import Path

from support import H200, INSTALLS, ROOT, run

import gpureel

PREFIX, EXAMPLES = INSTALLS / "prefix", ROOT / "examples/embedding"
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


def pkg_config(*flags):
    return run("pkg-config", *flags, "gpureel", PKG_CONFIG_PATH=PREFIX / "lib/pkgconfig").split()


def check_example(printed):
    kernels = ["scale(float*, float)", "shift(float*, float)"] * 3
    assert printed.splitlines()[:7] == ["result: 1023", *(f"launch {n}: {it}" for n, it in enumerate(kernels, 1))]
    assert re.search(r"^GPU 0 stream", printed, re.M) and re.search(r"^identical: 6 launches", printed, re.M)
    assert list(gpureel.open("steps.reel").query("SELECT name FROM ranges")) == [("step",)] * 3
    assert list(gpureel.open("steps.reel").query("SELECT name, shape FROM tensors")) == [("values", "[32, 32]")]
    assert b"shift(float*, float)" in Path("steps.pftrace").read_bytes()


def test_the_c_example_builds_with_pkg_config(stack):
    assert pkg_config("--modversion") == [gpureel.__version__]
    libraries = [*pkg_config("--cflags", "--libs"), f"-L{stack}", "-lsteps", f"-Wl,-rpath,{stack}:{PREFIX}/lib"]
    run("cc", "-std=c99", *STRICT, EXAMPLES / "record.c", *libraries, "-o", "record")
    check_example(run(PREFIX / "bin/gpureel", "run", "--sim", "--", "./record"))


def test_the_cpp_example_builds_with_cmake(stack):
    # A release of ROCm may bring a newer C++ library than the system's.
    runtime = re.search(r"=> (\S+)/libstdc\+\+", run("ldd", stack / "libsteps.so"))[1]
    settings = [f"-DCMAKE_PREFIX_PATH={PREFIX}", f"-DSTEPS={stack}/libsteps.so", f"-DCMAKE_BUILD_RPATH={runtime}"]
    run("cmake", "-S", EXAMPLES, "-B", "build", *settings, f"-DCMAKE_CXX_STANDARD_LIBRARIES={runtime}/libstdc++.so.6")
    run("cmake", "--build", "build")
    check_example(run(PREFIX / "bin/gpureel", "run", "--sim", "--", "build/record"))


def test_mistakes_are_errors():
    libraries = [*pkg_config("--cflags", "--libs"), f"-Wl,-rpath,{PREFIX}/lib"]
    run("c++", "-std=c++17", *STRICT, Path(__file__).with_name("mistakes.cpp"), *libraries, "-o", "mistakes")
    assert run("./mistakes", H200 / "events-trace.reel") == f"{gpureel.__version__}\n"
