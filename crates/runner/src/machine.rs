//! What GPUs and vendors' libraries this machine has.

use gpureel_cuda::{CAPTURE_NEEDS, Cupti, Driver};
use gpureel_reports::doctor::{Diagnosis, Requirement};
use gpureel_reports::units;

use crate::environment::injectable_library;

/// Whether AMD's kernel driver is loaded.
pub fn has_amd_driver() -> bool {
    gpureel_rocm::has_driver()
}

/// Why no real GPU can be used here, if none can.
pub fn why_no_gpu() -> Option<String> {
    if has_amd_driver() {
        return None;
    }
    Driver::load().and_then(|driver| driver.initialise()).err()
}

/// The hardware counters that are read unless the user names others.
pub fn usual_metrics() -> Vec<String> {
    gpureel_cuda::USUAL_METRICS.map(String::from).into()
}

/// Looks for all that recording and replay need.
pub fn diagnose() -> Diagnosis {
    let mut checklist = Checklist(Vec::new());
    let library = injectable_library().map_err(|error| error.to_string());
    let can_inject = checklist.check("injection", library, |path| path.display().to_string()).is_some();
    let nvidia = checklist.check_nvidia();

    let no_driver = "there is no /dev/kfd; --sim gives a program a simulated GPU";
    let amd_driver = if has_amd_driver() { Ok("/dev/kfd".to_owned()) } else { Err(no_driver.to_owned()) };
    let has_amd = checklist.check("amd driver", amd_driver, String::clone).is_some();
    let has_hip = checklist.check("hip", gpureel_rocm::find_hip(), String::clone).is_some();
    Diagnosis {
        version: env!("CARGO_PKG_VERSION"),
        can_trace: can_inject && (nvidia.trace || has_amd),
        can_capture: can_inject && (nvidia.capture || has_amd),
        can_replay: nvidia.replay || has_amd && has_hip,
        can_simulate: can_inject && has_hip,
        checks: checklist.0,
    }
}

/// What one vendor's GPUs allow here.
#[derive(Default)]
struct Abilities {
    trace: bool,
    capture: bool,
    replay: bool,
}

struct Checklist(Vec<Requirement>);

impl Checklist {
    /// Notes what was found, or why it was not, and passes it on.
    fn check<T>(
        &mut self,
        name: &'static str,
        found: Result<T, String>,
        describe: impl Fn(&T) -> String,
    ) -> Option<T> {
        let detail = found.as_ref().map_or_else(String::clone, describe);
        self.0.push(Requirement { name, ok: found.is_ok(), detail });
        found.ok()
    }

    fn check_nvidia(&mut self) -> Abilities {
        let Some(driver) =
            self.check("nvidia driver", Driver::load(), |driver| format!("for CUDA {}", driver.version()))
        else {
            return Abilities::default();
        };
        let cards = driver.initialise().and_then(|()| driver.cards().map_err(|error| error.to_string()));
        let cards = self.check("nvidia gpus", cards, |cards| {
            let each = cards.iter().map(|card| {
                format!("{} ({}, {})", card.name, card.architecture, units::bytes(card.memory_bytes))
            });
            each.collect::<Vec<_>>().join(", ")
        });
        let cupti = self.check("cupti", Cupti::find(driver.version()), |cupti| {
            format!(
                "{} at {}; a program that brings its own uses that",
                cupti.version(),
                cupti.path().display()
            )
        });
        let recent = driver.version() >= CAPTURE_NEEDS;
        if !recent {
            let detail = format!("it needs a driver for CUDA {CAPTURE_NEEDS} or later; upgrade the driver");
            self.0.push(Requirement { name: "capture", ok: false, detail });
        }
        let trace = cards.is_some() && cupti.is_some();
        Abilities { trace, capture: trace && recent, replay: cards.is_some() }
    }
}
