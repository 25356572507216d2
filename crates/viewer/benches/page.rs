//! How soon the page shows 10 million kernels, how quickly it zooms, and the server's memory:
//! `cargo bench -p gpureel-viewer`, after `cargo xtask setup`.
//!
//! This writes the file and, started again with `--serve`, is its server. `web/tests/bench.ts` drives the browser.

#[path = "../../timeline/benches/training/mod.rs"]
mod training;

use std::error::Error;
use std::process::{Command, ExitCode};

use gpureel_format::Reel;
use gpureel_timeline::Job;
use gpureel_viewer::{Document, Server, Trace};

const KERNELS: u64 = 10_000_000;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    if let [_, flag, path] = &Vec::from_iter(std::env::args())[..]
        && flag == "--serve"
    {
        let (server, job) = (Server::bind(0)?, Job { reel: Reel::open(path)?, files: Vec::new() });
        let document = Document::new(Trace::new(path.clone(), job)?, None);
        println!("{}", server.address());
        server.serve(&document);
    }
    let file = tempfile::NamedTempFile::new()?;
    training::write(file.path(), KERNELS)?;
    let mut driver = Command::new("npm");
    driver.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web")).args(["run", "--silent", "bench", "--"]);
    let status = driver.arg(std::env::current_exe()?).arg(file.path()).arg(KERNELS.to_string()).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
