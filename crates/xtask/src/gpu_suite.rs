//! Builds the folder that tests gpureel on a real GPU.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::nvidia;
use crate::shell::{self, cargo, run};

/// Without the wheel.
const MOST_BYTES: u64 = 40_000_000;

pub fn build(output: &Path, with_wheel: bool) -> Result<()> {
    let output = std::path::absolute(output)?;
    let (toolkit, sources) = (nvidia::toolkit()?, shell::root().join("suite"));
    run(&mut cargo("build --release --locked --package gpureel --package gpureel-suite"))?;

    let (bin, lib, release) = (output.join("bin"), output.join("lib"), shell::target().join("release"));
    [&bin, &lib].into_iter().try_for_each(fs::create_dir_all)?;
    let mut files = vec![
        (sources.join("workloads/takes.py"), output.join("takes.py")),
        (release.join("gpureel"), output.join("gpureel")),
        (release.join("gpureel-suite"), output.join("run")),
        (sources.join("workloads/jobs.py"), output.join("jobs.py")),
        (sources.join("workloads/breadth.py"), output.join("breadth.py")),
        (toolkit.join("lib/libcudart.so.13"), lib.join("libcudart.so.13")),
        (nvidia::cupti("13.0.85")?.join("lib/libcupti.so.13"), lib.join("libcupti.so.13")),
        (nvidia::cupti("12.8.90")?.join("lib/libcupti.so.12"), lib.join("libcupti.so.12")),
        (nvidia::sanitizer()?.join("lib/libsanitizer-public.so"), lib.join("libsanitizer-public.so")),
    ];

    // The workloads link the runtime statically, as nvcc does unless told otherwise. The rest share it.
    let objects = shell::target().join("gpu-programs");
    fs::create_dir_all(&objects)?;
    let shared = "-cudart=none -l:libcudart.so.13 -Xlinker=-rpath,$ORIGIN/../lib";
    for (folder, runtime) in [("workloads", "-cudart=static"), ("programs", shared), ("../examples", shared)]
    {
        let folder = sources.join(folder);
        for source in with_extension(&folder, "cu")? {
            let name = source.file_stem().unwrap_or_default();
            let program = objects.join(name);
            if is_older(&program, with_extension(&folder, "h")?.iter().chain([&source])) {
                eprintln!("xtask: nvcc {}", name.display());
                let mut nvcc = shell::command(toolkit.join("bin/nvcc"));
                // PTX lets the driver compile for any other GPU.
                nvcc.args("-O2 -lineinfo -std=c++17 -gencode=arch=compute_75,code=compute_75 -gencode=arch=compute_90,code=[sm_90,compute_90] -Xlinker=-s".split(' '));
                run(nvcc
                    .arg(&source)
                    .args(runtime.split(' '))
                    .arg("-L")
                    .arg(toolkit.join("lib"))
                    .arg("-o")
                    .arg(&program))?;
            }
            files.push((program, bin.join(name)));
        }
    }

    for (name, flags) in
        [("equal.cubin", "-cubin -arch=sm_90"), ("equal.ptx", "-ptx"), ("faulty.ptx", "-ptx -DFAULTY")]
    {
        let mut nvcc = shell::command(toolkit.join("bin/nvcc"));
        run(nvcc
            .args(flags.split(' '))
            .arg(sources.join("kernels/rebuilt.cu"))
            .arg("-o")
            .arg(output.join(name)))?;
    }

    // It takes the CUPTI that the program has loaded, or else the one beside it.
    let cupti = nvidia::cupti("13.0.85")?;
    let mut floor = shell::command("c++");
    floor.args(["-O2", "-s", "-shared", "-fPIC", "-Wl,-rpath,$ORIGIN"]).arg(sources.join("floor/floor.cpp"));
    floor.arg("-I").arg(cupti.join("include")).arg("-I").arg(toolkit.join("include"));
    run(floor.arg(cupti.join("lib/libcupti.so.13")).arg("-o").arg(lib.join("libfloor.so")))?;

    let mut bytes = files.iter().map(|(from, to)| fs::copy(from, to)).sum::<Result<u64, _>>()?;
    ensure!(bytes < MOST_BYTES, "the suite has grown to {bytes} bytes");
    // An earlier build's wheel would be tested as if it were this one's.
    with_extension(&output, "whl")?.iter().try_for_each(fs::remove_file)?;
    if with_wheel {
        let wheel = crate::manylinux::release()?;
        bytes += fs::copy(&wheel, output.join(wheel.file_name().unwrap_or_default()))?;
    }
    println!(
        "{} ({} MB): copy it to a machine with an NVIDIA GPU, and run ./run",
        output.display(),
        bytes / 1_000_000
    );
    Ok(())
}

fn with_extension(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|it| it == extension)).collect())
}

fn is_older<'p>(product: &Path, mut sources: impl Iterator<Item = &'p PathBuf>) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    sources.any(|source| modified(product) < modified(source))
}
