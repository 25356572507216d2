//! CUPTI, NVIDIA's tracing library.

#[cfg(feature = "hooks")]
pub(crate) mod layout;

use std::ffi::CStr;
use std::path::{Path, PathBuf};

use crate::Version;
use crate::driver::c_bytes;
use crate::locate::Clues;
use crate::sys::cupti::{self as sys, *};

/// Names the library to use, in place of the search.
const OVERRIDE: &str = "GPUREEL_CUPTI";

/// `libcupti`, which stays loaded for the rest of the process.
pub struct Cupti {
    pub(crate) api: &'static sys::Cupti,
    version: Version,
    path: PathBuf,
}

impl Cupti {
    /// Loads the CUPTI that suits this process and a driver of this version. The error says what to do.
    pub fn find(driver: Version) -> Result<Cupti, String> {
        if let Some(path) = std::env::var_os(OVERRIDE).filter(|path| !path.is_empty()) {
            return Cupti::load(path.as_ref(), driver).map_err(|why| {
                format!("{OVERRIDE} names no usable CUPTI: {why}; unset it, or set it to the path of a libcupti.so")
            });
        }
        let mut rejected = String::new();
        let candidates = Clues::gather().candidates(driver.major).into_iter();
        let usable = candidates.filter_map(|path| match Cupti::load(&path, driver) {
            Ok(cupti) => Some((cupti.version, cupti)),
            Err(why) => {
                if path.is_absolute() {
                    rejected = format!(" ({why})");
                }
                None
            }
        });
        if let Some(cupti) = newest(usable, driver) {
            return Ok(cupti);
        }
        let package = if driver.major == 12 { "nvidia-cuda-cupti-cu12" } else { "nvidia-cuda-cupti" };
        Err(format!(
            "no CUPTI library for CUDA {driver} was found{rejected}; install the CUDA toolkit or \
             `pip install {package}`, or set {OVERRIDE} to the path of a libcupti.so"
        ))
    }

    pub(crate) fn load(path: &Path, driver: Version) -> Result<Cupti, String> {
        // SAFETY: the file is CUPTI by its name or by the user's word, and CUPTI's functions have the
        // declared types.
        let api = unsafe { sys::Cupti::new(path) }.map_err(|error| error.to_string())?;
        let mut number = 0;
        // SAFETY: the only argument is the output.
        let answer = api.cuptiGetVersion.as_ref().map(|function| unsafe { function(&raw mut number) });
        let shown = path.display();
        if !matches!(answer, Ok(CUPTI_SUCCESS)) {
            return Err(format!("{shown} does not give a CUPTI version"));
        }
        let version = version_of(number);
        if !(12..=13).contains(&version.major) {
            return Err(format!("{shown} is for CUDA {version}, and gpureel knows CUDA 12 and 13"));
        }
        if version.major > driver.major {
            return Err(format!("{shown} is for CUDA {version}, which is newer than the driver"));
        }
        let mut place = libc::Dl_info {
            dli_fname: std::ptr::null(),
            dli_fbase: std::ptr::null_mut(),
            dli_sname: std::ptr::null(),
            dli_saddr: std::ptr::null_mut(),
        };
        let address = api.cuptiGetVersion.as_ref().map_or(std::ptr::null(), |&function| function as *const _);
        // SAFETY: `place` is the output, and the name that it gets lasts while the library is loaded.
        let path = match unsafe {
            (libc::dladdr(address, &raw mut place) != 0).then(|| CStr::from_ptr(place.dli_fname))
        } {
            Some(name) => name.to_string_lossy().into_owned().into(),
            None => path.to_owned(),
        };
        Ok(Cupti { api: Box::leak(Box::new(api)), version, path })
    }

    /// The version of CUDA that it came with.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Where it was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The id and name of each of the driver's calls that it can report.
    #[cfg(feature = "hooks")]
    pub(crate) fn calls(&self) -> impl Iterator<Item = (u32, &'static str)> {
        /// Well above the last id of any CUPTI so far.
        const IDS: u32 = 2048;
        let api = self.api;
        (0..IDS).filter_map(move |id| {
            let mut name = std::ptr::null();
            // SAFETY: CUPTI leaves the output null, or points it at a static string.
            let name = str::from_utf8(unsafe {
                api.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &raw mut name);
                c_bytes(name)
            });
            name.ok().filter(|name| name.starts_with("cu")).map(|name| (id, name))
        })
    }

    /// Turns a result of CUPTI's into a message.
    pub fn check(&self, call: &str, code: CUptiResult) -> Result<(), String> {
        if code == CUPTI_SUCCESS {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: CUPTI writes null or the address of a static string.
        let name = String::from_utf8_lossy(unsafe {
            self.api.cuptiGetResultString(code, &raw mut name);
            c_bytes(name)
        });
        Err(match code {
            CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
                "another tool in the program already has CUPTI, \
                which serves one at a time; run the program without that profiler or debugger, or if it is a \
                torch.profiler that has stopped, with TEARDOWN_CUPTI=1"
                    .to_owned()
            }
            _ => format!(
                "{call} gave {name} in {}; set {OVERRIDE} to a libcupti.so that suits this GPU and driver",
                self.path.display()
            ),
        })
    }
}

/// The first that is as new as the driver, or else the newest. An older CUPTI cannot report the driver's newer calls.
fn newest<T>(candidates: impl Iterator<Item = (Version, T)>, driver: Version) -> Option<T> {
    let mut best: Option<(Version, T)> = None;
    for (version, candidate) in candidates {
        if version >= driver {
            return Some(candidate);
        }
        if best.as_ref().is_none_or(|(newest, _)| version > *newest) {
            best = Some((version, candidate));
        }
    }
    best.map(|(_, candidate)| candidate)
}

/// CUPTI counted its versions up to CUDA 12.9, and has written them in decimal fields since.
pub(crate) fn version_of(number: u32) -> Version {
    let (major, minor) = match number {
        ..18 => (11, 0),
        // CUDA 12.0 and 12.1 still report the number of 11.8, whose records they share.
        18 | 19 => (12, 0),
        20..=26 => (12, number - 18),
        27..100 => (12, 9),
        100.. => (number / 10_000, number / 100 % 100),
    };
    Version { major, minor }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_is_chosen_and_the_search_ends_at_one_as_new_as_the_driver() {
        let chosen = |versions: &[(u32, u32)]| {
            let versions = versions.iter().map(|&(major, minor)| Version { major, minor });
            newest(versions.zip(0..), Version { major: 13, minor: 0 })
        };
        assert_eq!(chosen(&[(12, 8), (13, 0), (13, 1)]), Some(1));
        assert_eq!(chosen(&[(12, 6), (12, 8), (12, 8), (12, 0)]), Some(1));
        assert_eq!(chosen(&[]), None);
    }
}
