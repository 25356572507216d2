//! Where to look for HIP.
//!
//! Loading a library runs its code on the host. So the path in a capture can choose among the copies that lie where this
//! machine keeps HIP, and can never name another.

use std::env;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::api::{HIP_LIBRARY, Hip};
use crate::library::Library;

/// Names the library to use, in place of the search.
const OVERRIDE: &str = "GPUREEL_HIP";
const NEWEST_FIRST: [&str; 3] = ["7", "6", "5"];
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"];
/// Where PyTorch's and AMD's wheels keep HIP.
const WHEEL_FOLDERS: [&str; 2] = ["torch/lib", "_rocm_sdk_core/lib"];

/// What a capture says of the HIP that its program used.
#[derive(Clone, Copy, Default)]
pub struct RecordedHip<'a> {
    /// The file that it was loaded from.
    pub path: &'a [u8],
    /// Such as `6.3`.
    pub version: &'a [u8],
}

impl RecordedHip<'_> {
    /// The path of the copy of HIP that was recorded, if this machine's search finds it.
    fn found(self) -> Option<PathBuf> {
        let path = Path::new(OsStr::from_bytes(self.path)).canonicalize().ok()?;
        let is_hip = path.file_name()?.as_bytes().starts_with(HIP_LIBRARY.as_bytes());
        let is_its_folder = |folder: &PathBuf| folder.canonicalize().ok().as_deref() == path.parent();
        (is_hip && searched_folders().iter().any(is_its_folder)).then_some(path)
    }

    /// What to tell the user if that copy is on this machine, and a replay will not load it.
    pub fn passed_over(self) -> Option<String> {
        let path = Path::new(OsStr::from_bytes(self.path));
        (named_by_user().is_none() && path.is_file() && self.found().is_none()).then(|| {
            format!(
                "the program's HIP, {}, is not in a folder where a replay looks for it; to use that copy, set \
                 {OVERRIDE} to its path",
                path.display()
            )
        })
    }
}

fn named_by_user() -> Option<PathBuf> {
    env::var_os(OVERRIDE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The entries of a folder whose names start so.
fn children(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().as_bytes().starts_with(start.as_bytes()));
    let mut paths = Vec::from_iter(wanted.map(|entry| entry.path()));
    paths.sort();
    paths
}

/// The folders that the user's environment, or the machine's own layout, says may hold HIP. The best come first.
fn searched_folders() -> Vec<PathBuf> {
    let listed_in = |variable| Vec::from_iter(env::split_paths(&env::var_os(variable).unwrap_or_default()));
    let installations =
        [listed_in("ROCM_PATH"), listed_in("HIP_PATH"), children(Path::new("/opt"), "rocm")].concat();
    let mut folders = Vec::from_iter(installations.iter().map(|root| root.join("lib")));
    folders.extend(listed_in("LD_LIBRARY_PATH"));
    folders.extend(SYSTEM_FOLDERS.map(PathBuf::from));

    let mut prefixes = [listed_in("VIRTUAL_ENV"), listed_in("CONDA_PREFIX")].concat();
    for bin in listed_in("PATH") {
        if ["python3", "hipcc"].iter().any(|program| bin.join(program).exists()) {
            prefixes.extend(bin.parent().map(Path::to_owned));
        }
    }
    prefixes.extend(listed_in("HOME").iter().map(|home| home.join(".local")));
    for lib in prefixes.iter().map(|prefix| prefix.join("lib")) {
        for python in children(&lib, "python3") {
            for site in ["site-packages", "dist-packages"] {
                folders.extend(WHEEL_FOLDERS.map(|wheel| python.join(site).join(wheel)));
            }
        }
        folders.push(lib);
    }
    // An empty or relative entry would lead to the current folder, where a capture may have been unpacked.
    folders.retain(|folder| folder.is_absolute());
    folders
}

fn open(path: &Path) -> Result<Hip, String> {
    let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    Library::open(&path, libc::RTLD_GLOBAL).map(Library::recordable).map(Hip::of)
}

/// Loads the copy of HIP that the program used if the search finds it, or else one of the same major version, or else
/// the newest. The error says what to do.
pub fn load(recorded: RecordedHip<'_>) -> Result<Hip, String> {
    if let Some(path) = named_by_user() {
        return open(&path).map_err(|why| format!("{OVERRIDE} names no usable library: {why}; unset it"));
    }
    let mut majors = NEWEST_FIRST;
    majors.sort_by_key(|major| !recorded.version.starts_with(major.as_bytes()));
    let folders = searched_folders();
    let mut candidates = Vec::from_iter(recorded.found());
    for major in majors {
        let name = PathBuf::from(format!("{HIP_LIBRARY}.so.{major}"));
        candidates.extend(folders.iter().map(|folder| folder.join(&name)).filter(|path| path.exists()));
        // The loader knows of folders of its own.
        candidates.push(name);
    }
    candidates.iter().find_map(|path| open(path).ok()).ok_or_else(|| {
        format!("HIP ({HIP_LIBRARY}.so) was not found; install ROCm, or set {OVERRIDE} to its path")
    })
}

/// The path of the copy of HIP that a replay would fall back on.
pub fn find_hip() -> Result<String, String> {
    load(RecordedHip::default())?;
    Ok(Library::loaded(HIP_LIBRARY).map(|library| library.path.to_string_lossy().into()).unwrap_or_default())
}
