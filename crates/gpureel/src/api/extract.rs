//! A small capture of one launch.

use std::path::Path;

use anyhow::Context;
use gpureel_replay::{Extract, Outline};
use gpureel_runner::ReplayJob;

use super::error::classify;
use super::files::{self, TraceFile};
use super::{Result, Trace};

/// How to extract a launch.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExtractOptions {
    /// Use simulated AMD GPUs like the recorded ones. A process that has the simulated GPU always does.
    pub sim: bool,
    /// The process, if the capture has several.
    pub pid: Option<u32>,
    /// Keep every byte of the buffers that the launch can reach, and not just what its output depends on.
    pub whole: bool,
    /// Whether the output may exist already.
    pub overwrite: bool,
}

/// What an extract holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Extracted {
    /// The size of the file.
    pub file_bytes: u64,
    /// The size of the buffers that the launch can reach.
    pub memory_bytes: u64,
    /// How much of those is kept as its input.
    pub input_bytes: u64,
    /// How much is kept as its expected output.
    pub output_bytes: u64,
    /// Whatever casts doubt on it, such as a capture that lacks the program's data.
    pub warnings: Vec<String>,
}

impl Trace {
    /// Writes a capture of one launch, with its real input and output. **This runs the GPU code in the file.**
    ///
    /// ```no_run
    /// use gpureel::{ExtractOptions, ReplayOptions, Swap, Trace, Verdict};
    ///
    /// Trace::open("run.reel")?.extract(24, "one.reel", &ExtractOptions::default())?;
    ///
    /// let mut options = ReplayOptions::default();
    /// options.swaps.push(Swap { kernel: "scale".into(), file: "rebuilt.cubin".into() });
    /// let replay = Trace::open("one.reel")?.replay(&options)?;
    /// assert_eq!(replay.verdict, Verdict::Identical, "{replay}");
    /// # Ok::<(), gpureel::Error>(())
    /// ```
    pub fn extract(
        &self,
        launch: u64,
        output: impl AsRef<Path>,
        options: &ExtractOptions,
    ) -> Result<Extracted> {
        let options = ExtractOptions { sim: options.sim || gpureel_runner::is_simulated(), ..*options };
        self.reopen()?.extract(launch, output.as_ref(), &options).map_err(classify)
    }
}

impl TraceFile {
    pub fn extract(&self, launch: u64, output: &Path, options: &ExtractOptions) -> anyhow::Result<Extracted> {
        let output = self.reserve_output(output, options.overwrite)?;
        let Extract { memory_bytes, input_bytes, output_bytes } = self
            .extract_into(launch, output.draft_path(), options)
            .with_context(|| format!("cannot extract from {}", self.path.display()))?;
        let file_bytes = files::commit(output)?;
        Ok(Extracted {
            file_bytes,
            memory_bytes,
            input_bytes,
            output_bytes,
            warnings: self.caller.take_commentary(),
        })
    }

    fn extract_into(&self, launch: u64, draft: &Path, options: &ExtractOptions) -> anyhow::Result<Extract> {
        let plans = gpureel_runner::plans(&self.reel, options.pid)?;
        let runner = self.runner(options.sim)?;
        let plan = self.plan_to_examine(&plans)?;
        // This fails, with no need of a GPU, if there is no such launch.
        Outline::of(&self.reel, plan, launch)?;
        let job = ReplayJob::new(&self.reel, plan)?;
        let attempt = |whole| runner.extract(job.clone(), launch, whole, draft);
        // A small extract is tried with zeros in place of some input, which can make a kernel fault or hang.
        Ok(attempt(options.whole).or_else(|_| attempt(true))?)
    }
}
