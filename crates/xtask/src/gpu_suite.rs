//! Builds the folder that tests gpureel on a real GPU.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Result, ensure};

use crate::nvidia;
use crate::shell::{self, cargo, run};

/// Without the extras.
const MOST_BYTES: u64 = 48_000_000;

pub fn build(output: &Path, with_extras: bool) -> Result<()> {
    let output = std::path::absolute(output)?;
    let (toolkit, sources) = (nvidia::toolkit()?, shell::root().join("tests/gpu"));
    run(&mut cargo("build --release --locked --package gpureel --package gpureel-gpu-tests"))?;

    let (bin, lib, release) = (output.join("bin"), output.join("lib"), shell::target().join("release"));
    [&bin, &lib].into_iter().try_for_each(fs::create_dir_all)?;
    let mut files = vec![
        (sources.join("workloads/takes.py"), output.join("takes.py")),
        (release.join("gpureel"), output.join("gpureel")),
        (release.join("gpureel-gpu-tests"), output.join("run")),
        (sources.join("workloads/jobs.py"), output.join("jobs.py")),
        (sources.join("workloads/breadth.py"), output.join("breadth.py")),
        (sources.join("workloads/faults.py"), output.join("faults.py")),
        (toolkit.join("lib/libcudart.so.13"), lib.join("libcudart.so.13")),
        (nvidia::cupti("13.0.85")?.join("lib/libcupti.so.13"), lib.join("libcupti.so.13")),
        (nvidia::cupti("12.8.90")?.join("lib/libcupti.so.12"), lib.join("libcupti.so.12")),
    ];

    files.extend(compile()?.into_iter().map(|(product, place)| (product, output.join(place))));

    let mut bytes = files.iter().map(|(from, to)| fs::copy(from, to)).sum::<Result<u64, _>>()?;
    ensure!(bytes < MOST_BYTES, "the suite has grown to {bytes} bytes");
    // An earlier build's wheel would be tested as if it were this one's.
    with_extension(&output, "whl")?.iter().try_for_each(fs::remove_file)?;
    if with_extras {
        let wheel = crate::manylinux::release()?;
        bytes += fs::copy(&wheel, output.join(wheel.file_name().unwrap_or_default()))?;
        let sanitizer = "lib/libsanitizer-public.so";
        bytes += fs::copy(nvidia::sanitizer()?.join(sanitizer), output.join(sanitizer))?;
    }
    println!(
        "{} ({} MB): copy it to a machine with an NVIDIA GPU, and run ./run",
        output.display(),
        bytes / 1_000_000
    );
    Ok(())
}

/// Compiles the suite's CUDA and C++, and gives each product with its place in the folder.
pub fn compile() -> Result<Vec<(PathBuf, PathBuf)>> {
    let (toolkit, objects) = (nvidia::toolkit()?, shell::target().join("gpu-programs"));
    fs::create_dir_all(&objects)?;
    let (mut products, mut commands) = (Vec::new(), Vec::new());
    let mut add = |mut command: Command, source: &Path, place: PathBuf| -> Result<()> {
        let product = objects.join(place.file_name().unwrap_or_default());
        let headers = with_extension(source.parent().unwrap_or(source), "h")?;
        if is_older(&product, headers.iter().chain([&source.into()])) {
            command.arg("-o").arg(&product);
            commands.push(command);
        }
        products.push((product, place));
        Ok(())
    };
    let nvcc = |source: &Path, flags: &str| {
        let mut nvcc = shell::command(toolkit.join("bin/nvcc"));
        nvcc.arg(source).args(flags.split(' ')).arg("-L").arg(toolkit.join("lib"));
        nvcc
    };

    // PTX lets the driver compile for any other GPU.
    let flags = "-O2 -lineinfo -std=c++17 -gencode=arch=compute_75,code=compute_75 \
                 -gencode=arch=compute_90,code=[sm_90,compute_90] -Xlinker=-s";
    // The workloads link the runtime statically, as nvcc does unless told otherwise. The rest share it.
    let shared = "-cudart=none -l:libcudart.so.13 -Xlinker=-rpath,$ORIGIN/../lib";
    for (folder, runtime) in
        [("tests/gpu/workloads", "-cudart=static"), ("tests/gpu/programs", shared), ("examples", shared)]
    {
        for source in with_extension(&shell::root().join(folder), "cu")? {
            let place = Path::new("bin").join(source.file_stem().unwrap_or_default());
            add(nvcc(&source, &format!("{flags} {runtime}")), &source, place)?;
        }
    }

    // In relocatable code, a pointer to a function is an address. nvcc links that only with a runtime of its own choosing,
    // which it knows by a name that the wheel lacks.
    fs::copy(toolkit.join("lib/libcudart.so.13"), objects.join("libcudart.so"))?;
    for name in ["function_pointer", "virtual_calls"] {
        let source = shell::root().join(format!("tests/gpu/programs/{name}.cu"));
        let mut linked =
            nvcc(&source, &format!("{flags} -rdc=true -cudart=shared -Xlinker=-rpath,$ORIGIN/../lib"));
        linked.arg("-L").arg(&objects);
        add(linked, &source, format!("bin/{name}_linked").into())?;
    }

    let source = shell::root().join("tests/gpu/kernels/rebuilt.cu");
    for (name, flags) in
        [("equal.cubin", "-cubin -arch=sm_90"), ("equal.ptx", "-ptx"), ("faulty.ptx", "-ptx -DFAULTY")]
    {
        add(nvcc(&source, flags), &source, name.into())?;
    }

    let source = shell::root().join("tests/gpu/programs/struct_output.cu");
    for factor in [0, 2, 3] {
        add(
            nvcc(&source, &format!("-ptx -DFACTOR={factor}")),
            &source,
            format!("times_{factor}.ptx").into(),
        )?;
    }

    // It takes the CUPTI that the program has loaded, or else the one beside it.
    let (cupti, source) = (nvidia::cupti("13.0.85")?, shell::root().join("tests/gpu/floor/floor.cpp"));
    let mut floor = shell::command("c++");
    floor.args(["-O2", "-s", "-shared", "-fPIC", "-Wl,-rpath,$ORIGIN"]).arg(&source);
    floor.arg("-I").arg(cupti.join("include")).arg("-I").arg(toolkit.join("include"));
    floor.arg(cupti.join("lib/libcupti.so.13"));
    add(floor, &source, "lib/libfloor.so".into())?;

    eprintln!("xtask: compiling {} of the GPU suite's {} files", commands.len(), products.len());
    let share = commands.len().div_ceil(thread::available_parallelism()?.get()).max(1);
    thread::scope(|scope| {
        let shares =
            commands.chunks_mut(share).map(|share| scope.spawn(|| share.iter_mut().try_for_each(run)));
        Vec::from_iter(shares)
            .into_iter()
            .try_for_each(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })?;
    Ok(products)
}

fn with_extension(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|it| it == extension)).collect())
}

fn is_older<'p>(product: &Path, mut sources: impl Iterator<Item = &'p PathBuf>) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    sources.any(|source| modified(product) < modified(source))
}
