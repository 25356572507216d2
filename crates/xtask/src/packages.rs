//! Installs gpureel in each way that a user can, outside the checkout, and runs `tests/packages` on the results.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use gpureel_test_support::{Stack, python_readers};

use crate::manylinux::{self, Variables};
use crate::shell::{self, cargo, run};
use crate::{apt, install, readers, rocm, wheels};

/// The rest of each line is what the first needs, beyond what the readers have.
const WHEELS: &str = "
    pytest==9.2.0 iniconfig==2.3.1 pluggy==1.7.0 Pygments==2.21.1
    mypy==2.5.0 ast_serialize==0.13.1 librt==0.17.0 mypy_extensions==1.2.0 pathspec==1.1.1 typing_extensions==4.16.0
    dask==2026.11.0 click==8.5.1 cloudpickle==3.1.3 fsspec==2026.9.0 importlib_metadata==8.7.0 zipp==4.1.2
        locket==1.0.0 partd==1.4.2 toolz==1.2.0
    distributed==2026.11.0 Jinja2==3.1.6 MarkupSafe==3.0.4 msgpack==1.2.4 sortedcontainers==2.4.0 tblib==3.2.2
        tornado==6.6.2 zict==3.0.0
    polars==2.2.0 polars-runtime-32==2.2.0
    pyarrow==27.0.0";

/// Each command that shows a package to be there, with the package.
const PROGRAMS: [(&str, &str); 6] = [
    ("cmake --version", "cmake"),
    ("pkg-config --version", "pkg-config"),
    ("c++ --version", "g++"),
    ("make --version", "make"),
    ("git --version", "git"),
    ("python3 -m ensurepip --version", "python3-venv"),
];

/// A kernel to swap for the one of this name in `steps.cu`, which adds.
const FAULTY_SHIFT: &str = "#include <hip/hip_runtime.h>
__global__ void shift(float *x, float by) { x[blockIdx.x * blockDim.x + threadIdx.x] -= by; }";

/// The installs are left in `keep`, if that is given. pytest uses one core, so `meanwhile` runs beside it.
pub fn test(keep: Option<PathBuf>, meanwhile: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    let libraries = env::join_paths([setup()?, python_readers()])?;
    let scratch = tempfile::Builder::new().prefix("gpureel-packages-").tempdir()?;
    let site = &std::path::absolute(keep.as_deref().unwrap_or(scratch.path()))?;
    keep.map(|keep| fs::create_dir(&keep).with_context(|| format!("cannot make {}", keep.display())))
        .transpose()?;
    let python = || {
        let mut python = shell::command(site.join("wheel/bin/python"));
        python.env("PYTHONPATH", &libraries);
        python
    };

    // These are the features of `cargo test`, so after that little is left to compile.
    run(&mut cargo("build --locked --lib --bins --tests"))?;
    install::copy(&shell::target().join("debug"), &site.join("prefix"))?;

    // The three builds share their dependencies.
    let mut variables = manylinux::variables("packages")?;
    variables.extend([("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0".into()), ("CARGO_INCREMENTAL", "0".into())]);
    variables.push(("GPUREEL_QUICK_BUILD", "1".into()));
    if shell::target().join("packages").exists() {
        // Cargo takes its own checkouts never to change, and so would install an earlier run's build.
        run(cargo("clean --quiet --release --workspace").envs(variables.clone()))?;
    }
    let url = format!("file://{}", snapshot(site)?.display());
    pip_install(&site.join("wheel"), &manylinux::wheel(&variables, &site.join("dist"))?, &variables)?;
    run(python().args(["-m", "mypy"]))?;
    pip_install(&site.join("pip-git"), format!("git+{url}").as_ref(), &variables)?;
    let mut cargo_install = cargo("install --quiet --locked gpureel --git");
    run(cargo_install.arg(&url).arg("--root").arg(site.join("cargo-git")).envs(variables))?;

    programs(&site.join("programs"))?;
    let mut pytest = python();
    pytest.args(["-m", "pytest"]).env("GPUREEL_INSTALLS", site);
    pytest.env("GPUREEL_PYTORCH", gpureel_test_support::pytorch(gpureel_test_support::PYTORCH));
    // A replay looks there for the HIP that its program used.
    pytest.env("CONDA_PREFIX", gpureel_test_support::rocm_prefixes());
    shell::beside(move || run(&mut pytest), meanwhile)
}

/// Gives the folder of the Python packages.
fn setup() -> Result<PathBuf> {
    rocm::system()?;
    readers::programs()?;
    readers::libraries()?;
    let missing = Vec::from_iter(PROGRAMS.iter().filter(|it| !shell::works(it.0)).map(|it| it.1));
    if !missing.is_empty() {
        apt::install(&missing)?;
    }
    wheels::install("python-tests", &Vec::from_iter(WHEELS.split_whitespace()))
}

/// Makes a repository with one commit, of the working tree as it is.
fn snapshot(site: &Path) -> Result<PathBuf> {
    let repository = site.join("gpureel.git");
    run(shell::command("git").args(["init", "--quiet", "--bare", "--initial-branch=main"]).arg(&repository))?;
    for words in
        ["add --all", "-c user.name=xtask -c user.email= commit --quiet --no-gpg-sign --message=Snapshot"]
    {
        let mut git = shell::command("git");
        run(git.args(words.split(' ')).env("GIT_DIR", &repository).env("GIT_WORK_TREE", shell::root()))?;
    }
    Ok(repository)
}

fn pip_install(environment: &Path, what: &Path, variables: &Variables) -> Result<()> {
    eprintln!("xtask: pip install {}", what.display());
    run(shell::command("python3").args(["-m", "venv"]).arg(environment))?;
    let mut pip = shell::command(environment.join("bin/pip"));
    run(pip.args(["install", "--quiet", "--disable-pip-version-check"]).arg(what).envs(variables.clone()))
}

/// Builds the GPU programs that the tests use, into a folder for each release of ROCm.
fn programs(folder: &Path) -> Result<()> {
    let steps = fs::read_to_string(shell::root().join("examples/embedding/steps.cu"))?;
    for stack in Stack::all() {
        let folder = folder.join(&stack.name);
        fs::create_dir_all(&folder)?;
        fs::copy(stack.compile(&steps, "gfx90a", &["-shared", "-fPIC"]), folder.join("libsteps.so"))?;
        fs::copy(stack.code_object(FAULTY_SHIFT, "gfx90a", &[]), folder.join("faulty_shift.co"))?;
        fs::copy(stack.example("vector_add", "gfx90a"), folder.join("vector_add"))?;
    }
    Ok(())
}
