//! Keeps what the compilers make, under a hash of everything that went in.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{FlockOperation, flock};

use crate::places::{root, target};
use crate::sources;

/// Runs `compiler source.hip ARGUMENTS -o NAME` unless that has been done, and gives the product's path.
pub fn build(compiler: &Path, source: &str, arguments: &[String], name: &str) -> io::Result<PathBuf> {
    let header = root().join(sources::HEADER);
    let installed = compiler.metadata()?.modified()?;
    let inputs = format!("{:?}", (compiler, installed, source, arguments, sources::read(sources::HEADER)));
    let folder = target().join("hip-programs").join(&blake3::hash(inputs.as_bytes()).to_hex()[..24]);
    fs::create_dir_all(&folder)?;

    // Tests run in parallel, as threads and as processes, and many want the same program.
    let lock = File::open(&folder)?;
    flock(&lock, FlockOperation::LockExclusive)?;
    let product = folder.join(name);
    if !product.exists() {
        fs::write(folder.join("source.hip"), source)?;
        fs::copy(&header, folder.join(header.file_name().unwrap_or_default()))?;
        let mut command = Command::new(compiler);
        let output = command
            .current_dir(&folder)
            .arg("source.hip")
            .args(arguments)
            .args(["-o", "unfinished"])
            .output()?;
        if !output.status.success() {
            return Err(io::Error::other(format!(
                "{command:?}\n{}",
                String::from_utf8_lossy(&output.stderr)
            )));
        }
        fs::rename(folder.join("unfinished"), &product)?;
    }
    // A process that another thread is just starting shares the descriptor, so closing it is not enough.
    flock(&lock, FlockOperation::Unlock)?;
    Ok(product)
}
