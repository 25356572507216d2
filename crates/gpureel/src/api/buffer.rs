//! Device memory, as it is just after a launch.

use anyhow::{Context, bail};
use gpureel_runner::{BufferRead, BufferRequest, ReplayJob};

use super::error::{Unavailable, classify};
use super::files::TraceFile;
use super::{Error, ErrorKind, ReplayOptions, Result, Trace};

impl Trace {
    /// Reads device memory as it is just after a launch. **This runs the GPU code in the file.**
    ///
    /// `name` is `argN` for the launch's Nth pointer, a variable's name, or an address such as `0x7f00a000`. Without
    /// a number of `bytes`, it reads to the end of the allocation.
    pub fn buffer(
        &self,
        launch: u64,
        name: &str,
        bytes: Option<u64>,
        options: &ReplayOptions,
    ) -> Result<Vec<u8>> {
        let usage = |why: String| Err(Error::new(ErrorKind::Usage, why));
        if launch == 0 {
            return usage("launches are numbered from 1".into());
        }
        if name.is_empty() || name.contains(char::is_whitespace) {
            return usage(format!("{name:?} is no buffer; give argN, a variable's name or an address"));
        }
        let request = BufferRequest { launch, name: name.into(), bytes };
        self.reopen()?.read_buffer(request, &options.for_this_process()).map_err(classify)
    }
}

impl TraceFile {
    fn read_buffer(&self, request: BufferRequest, options: &ReplayOptions) -> anyhow::Result<Vec<u8>> {
        let launch = request.launch;
        let replay_and_read = || {
            let plans = gpureel_runner::plans(&self.reel, options.pid)?;
            let job = ReplayJob::new(&self.reel, gpureel_runner::only_plan(&plans)?)?;
            anyhow::Ok(self.runner(options.sim)?.read_buffer(job, request)?)
        };
        match replay_and_read().with_context(|| format!("cannot replay {}", self.path.display()))? {
            BufferRead::Bytes(bytes) => Ok(bytes),
            BufferRead::LaunchNotReached(report) if report.fault.is_some() => {
                Err(Unavailable(gpureel_reports::replay::verdict(&report)).into())
            }
            BufferRead::LaunchNotReached(_) => bail!("{} has no launch {launch}", self.path.display()),
        }
    }
}
