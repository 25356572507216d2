//! AMD, for a program that starts and stops its own recordings.
//!
//! HSA loads its tools as it starts and never lets them go, so we stay in its queues. Between recordings a packet passes
//! through unchanged.

use std::env;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gpureel_capture::{Outcome, Vendor};
use gpureel_session::{Edge, Session, environment};

use super::{rebind, tool, tracer};
use crate::api::{HSA_LIBRARY, Hsa, output};
use crate::library::{Library, look_up};

const POLL: Duration = Duration::from_micros(200);
const SYSTEM_TIMESTAMP: u32 = 2;

/// Whether this process has the simulated GPU.
pub fn is_simulated() -> bool {
    look_up(libc::RTLD_DEFAULT, c"gpureel_simulated_gpu").is_some()
}

/// The hooks for AMD's GPUs.
pub struct Amd {
    /// The injected library's stand-in for `dlsym`.
    pub dlsym: unsafe extern "C" fn(),
}

impl Amd {
    /// Brings us the calls to HIP of each library that is loaded now, and what they go on to ask of `dlsym`.
    pub fn rebind(&self) {
        rebind::OUR_DLSYM.store(self.dlsym as usize, Ordering::Relaxed);
        rebind::rebind_hip();
    }

    /// Has HSA load a library as one of its tools, when it starts.
    pub fn add_tool(library: &Path) {
        const TOOLS: &str = "HSA_TOOLS_LIB";
        if environment::names_library(TOOLS, library) {
            return;
        }
        let mut tools = env::var_os(TOOLS).unwrap_or_default();
        if !tools.is_empty() {
            tools.push(" ");
        }
        tools.push(library);
        environment::set(TOOLS, tools);
        // From ROCm 6.1, HSA otherwise passes over its tools when a newer kind of profiler is present.
        environment::set("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
    }
}

impl Vendor for Amd {
    fn is_present(&self) -> bool {
        is_simulated() || crate::has_driver()
    }

    fn is_simulated(&self) -> bool {
        is_simulated()
    }

    fn has_started(&self) -> bool {
        // SAFETY: the attribute is one 64-bit word. Until HSA has started, the call fails and does nothing.
        let answers =
            |hsa: Hsa| output(|value| unsafe { hsa.hsa_system_get_info(SYSTEM_TIMESTAMP, value) }).is_ok();
        Library::loaded(HSA_LIBRARY).map(Hsa::of).is_some_and(answers)
    }

    fn is_following(&self, _: &Session) -> bool {
        tool::is_installed()
    }

    fn announce(&self, library: &Path) {
        if self.is_present() && !self.has_started() {
            Amd::add_tool(library);
        }
    }

    fn prepare(&self) -> Result<(), &'static str> {
        if self.has_started() && !tool::is_installed() {
            return Err("ROCm takes on a tracer only as it starts, and the GPU is already in use");
        }
        if self.is_present() {
            self.rebind();
        }
        Ok(())
    }

    /// There is nothing to do: HSA calls us as it starts.
    fn attach(&self, _: &'static Session) -> Result<(), String> {
        Ok(())
    }

    fn cross(&self, edge: Edge) -> Option<Outcome> {
        let capture = &tracer().filter(|_| tool::is_installed())?.capture;
        Some(capture.runtime.before_call(|| capture.window.cross_now(edge)))
    }

    fn drain(&self) {
        let Some(tracer) = tracer() else { return };
        while !tracer.are_gpus_idle() {
            std::thread::sleep(POLL);
        }
    }
}
