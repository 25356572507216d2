//! How soon the page shows 10 million kernels, how quickly it zooms, and the server's memory:
//! `cargo bench -p gpureel-viewer`, after `cargo xtask setup`.
//!
//! This writes the file and, started again with `--serve`, is its server. `web/tests/bench.ts` drives the browser.

#[path = "../../analysis/benches/training/mod.rs"]
mod training;

use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use gpureel_analysis::{Job, Summary};
use gpureel_format::Reel;
use gpureel_viewer::{Document, Server, Trace};

const KERNELS: u64 = 10_000_000;
const REPORT_BYTES: usize = 10_000_000;

fn read(path: &Path) -> gpureel_format::Result<Document> {
    let job = Job { reel: Reel::open(path)?, files: Vec::new() };
    Ok(Document::new(Trace::new(path.display().to_string(), job)?, None))
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    if let [_, flag, path] = &Vec::from_iter(std::env::args())[..]
        && flag == "--serve"
    {
        let server = Server::bind(0)?;
        let document = read(path.as_ref())?;
        println!("{}", server.address());
        server.serve(&document);
    }
    let file = tempfile::NamedTempFile::new()?;
    training::write(file.path(), KERNELS)?;
    let mut driver = Command::new("npm");
    driver.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web")).args(["run", "--silent", "bench", "--"]);
    let status = driver.arg(std::env::current_exe()?).arg(file.path()).arg(KERNELS.to_string()).status()?;

    let began = Instant::now();
    Summary::of(&Reel::open(file.path())?)?;
    println!("A summary alone, for comparison: {:.2?}", began.elapsed());
    let began = Instant::now();
    let saved = read(file.path())?.save(REPORT_BYTES)?;
    println!(
        "A report: {:.2?}, {} bytes, merged under {:?} ns",
        began.elapsed(),
        saved.html.len(),
        saved.grain_ns
    );
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
