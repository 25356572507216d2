//! A small capture of one launch.

use std::path::{Path, PathBuf};

use anyhow::Context;
use gpureel_format::Reel;
use gpureel_output::{OutputDirectory, Request};
use gpureel_replay::{Contents, Extract, Outline, reproducer};
use gpureel_runner::{Error, ReplayJob};

use super::kernel_names;
use crate::api::error::{cannot_write, classify};
use crate::api::files::{self, TraceFile};
use crate::api::{Result, Trace};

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
    /// A directory for a reproducer, which builds and runs without gpureel.
    pub source: Option<PathBuf>,
    /// Whether the output may exist already.
    pub overwrite: bool,
}

/// What an extract holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Extracted {
    /// The launch's number.
    pub launch: u64,
    /// The driver's message, if the launch faults. The extract then has its input, and no output.
    pub fault: Option<String>,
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
        let options =
            ExtractOptions { sim: options.sim || gpureel_runner::is_simulated(), ..options.clone() };
        self.reopen()?
            .extract(&ChosenLaunch::Number(launch), Some(output.as_ref()), &options)
            .map_err(classify)
    }
}

/// The launch to extract.
pub(crate) enum ChosenLaunch {
    Number(u64),
    /// The first of the kernel with this name.
    OfKernel(String),
}

impl TraceFile {
    /// With no `output`, only the options' `source` is written.
    pub(crate) fn extract(
        &self,
        launch: &ChosenLaunch,
        output: Option<&Path>,
        options: &ExtractOptions,
    ) -> anyhow::Result<Extracted> {
        let output = output.map(|path| self.reserve_output(path, options.overwrite)).transpose()?;
        let reserve_source = |path: &PathBuf| {
            let request =
                Request::new(path, options.overwrite).protecting("the capture itself", [&self.path]);
            let directory =
                OutputDirectory::reserve(&request, |entry| reproducer::is_own_file(entry.relative));
            directory.with_context(|| cannot_write(path))
        };
        let source = options.source.as_ref().map(reserve_source).transpose()?;
        let scratch = gpureel_output::drafts::scratch()?;
        let draft = output.as_ref().map_or(scratch.path(), |output| output.draft_path());
        let extracted = self
            .extract_into(launch, draft, options)
            .with_context(|| format!("cannot extract from {}", self.path.display()))?;
        if let Some((source, path)) = source.zip(options.source.as_ref()) {
            let extract = Reel::open(draft)?;
            let plans = gpureel_runner::plans(&extract, None)?;
            let plan = gpureel_runner::only_plan(&plans)?;
            let write = |folder: &Path| {
                let create = |name: &str| gpureel_output::private::create_new(&folder.join(name));
                anyhow::Ok(reproducer::write(&extract, plan, &create)?)
            };
            source.write_whole(write).with_context(|| cannot_write(path))?;
        }
        let file_bytes = output.map(files::commit).transpose()?.unwrap_or(0);
        Ok(Extracted { file_bytes, warnings: self.caller.take_commentary(), ..extracted })
    }

    fn extract_into(
        &self,
        launch: &ChosenLaunch,
        draft: &Path,
        options: &ExtractOptions,
    ) -> anyhow::Result<Extracted> {
        let plans = gpureel_runner::plans(&self.reel, options.pid)?;
        let runner = self.runner(options.sim)?;
        let plan = self.plan_to_examine(&plans)?;
        let runner = runner.with_progress(plan);
        let launch = match launch {
            &ChosenLaunch::Number(number) => number,
            ChosenLaunch::OfKernel(name) => kernel_names::find(&self.reel, plan, name)?.1,
        };
        // This fails, with no need of a GPU, if there is no such launch.
        Outline::of(&self.reel, plan, launch)?;
        let job = ReplayJob::new(&self.reel, plan)?;
        let attempt = |contents| runner.extract(job.clone(), launch, contents, draft);
        // A small extract is tried with zeros in place of some input, which can make a kernel fault or hang.
        let small = if options.whole { None } else { attempt(Contents::Needed).ok() };
        let (extract, fault) = match small.map_or_else(|| attempt(Contents::Whole), Ok) {
            // If the fault is an earlier launch's, this fails in the same way.
            Err(Error::Faulted(fault)) => (attempt(Contents::BeforeFault(fault.clone()))?, Some(fault)),
            other => (other?, None),
        };
        let Extract { memory_bytes, input_bytes, output_bytes } = extract;
        Ok(Extracted {
            launch,
            fault,
            file_bytes: 0,
            memory_bytes,
            input_bytes,
            output_bytes,
            warnings: Vec::new(),
        })
    }
}
