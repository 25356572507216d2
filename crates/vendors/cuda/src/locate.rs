//! Where to look for CUPTI and the Sanitizer API. They come with a toolkit or a Python wheel, not with the driver.

use std::env;
use std::path::{Path, PathBuf};

/// What is known of this process and machine.
pub struct Clues {
    /// The files that are mapped into the process.
    mapped: Vec<PathBuf>,
    /// The roots of toolkits and of Python environments.
    prefixes: Vec<PathBuf>,
}

impl Clues {
    pub fn gather() -> Clues {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let mut mapped: Vec<PathBuf> =
            maps.lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect();
        mapped.dedup();

        let variables = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
        let mut prefixes: Vec<PathBuf> =
            variables.iter().filter_map(env::var_os).map(PathBuf::from).collect();
        let path = env::var_os("PATH").unwrap_or_default();
        let tools = env::split_paths(&path)
            .filter(|bin| ["nvcc", "python3"].iter().any(|program| bin.join(program).exists()));
        prefixes.extend(tools.filter_map(|bin| Some(bin.parent()?.to_owned())));
        prefixes.extend(["/usr/local/cuda", "/opt/cuda", "/usr/local"].map(PathBuf::from));
        prefixes.extend(children(Path::new("/usr/local"), "cuda-"));
        prefixes.extend(env::var_os("HOME").map(|home| Path::new(&home).join(".local")));
        Clues { mapped, prefixes }
    }

    /// The copies of CUPTI to try. Of two of one version, the earlier is the better.
    pub fn candidates(&self, driver_major: u32) -> Vec<PathBuf> {
        // The program's own major version comes first, since it may load that CUPTI itself later.
        let mut majors: Vec<u32> = (12..=driver_major.min(13)).rev().collect();
        majors.sort_by_key(|major| self.mapped_as(&format!("libcudart.so.{major}")).next().is_none());
        let names: Vec<PathBuf> = majors.iter().map(|major| format!("libcupti.so.{major}").into()).collect();
        self.mapped_as("libcupti").cloned().chain(self.paths_of(&names)).collect()
    }

    /// Paths to try: beside the program's other CUDA libraries, the loader's own choice, then in toolkits and Python
    /// environments.
    pub fn paths_of(&self, names: &[PathBuf]) -> Vec<PathBuf> {
        let within = |folders: Vec<PathBuf>| -> Vec<PathBuf> {
            let paths = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
            paths.filter(|path| path.exists()).collect()
        };

        let libraries = ["libcudart", "libcublas", "libnvrtc"].iter().flat_map(|name| self.mapped_as(name));
        let beside = libraries.filter_map(|library| library.parent()).flat_map(|folder| {
            [".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64"]
                .map(|step| folder.join(step))
        });

        let mut found = within(beside.collect());
        found.extend(names.iter().cloned());
        found.extend(within(self.prefixes.iter().flat_map(|prefix| folders_under(prefix)).collect()));
        found
    }

    fn mapped_as(&self, start: &str) -> impl Iterator<Item = &PathBuf> {
        self.mapped.iter().filter(move |path| name_starts(path, start))
    }
}

fn folders_under(prefix: &Path) -> Vec<PathBuf> {
    let toolkit = ["lib64", "lib", "extras/CUPTI/lib64", "targets/x86_64-linux/lib", "compute-sanitizer"]
        .map(|step| prefix.join(step));
    let sites = children(&prefix.join("lib"), "python3")
        .into_iter()
        .flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)));
    let wheels = sites.flat_map(|site| {
        ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib", "nvidia/cuda_sanitizer_api/lib"]
            .map(|step| site.join(step))
    });
    toolkit.into_iter().chain(wheels).collect()
}

fn children(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> =
        entries.map(|entry| entry.path()).filter(|path| name_starts(path, start)).collect();
    paths.sort();
    paths
}

fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes the files, and gives the candidates relative to their root.
    fn search(files: &[&str], mapped: &[&str], prefixes: &[&str], driver_major: u32) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for file in files.iter().chain(mapped).map(|file| root.join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let rooted = |paths: &[&str]| paths.iter().map(|path| root.join(path)).collect();
        let found = Clues { mapped: rooted(mapped), prefixes: rooted(prefixes) }.candidates(driver_major);
        let shown = |path: PathBuf| match path.is_absolute() {
            true => path.canonicalize().unwrap().strip_prefix(&root).unwrap().display().to_string(),
            false => path.display().to_string(),
        };
        found.into_iter().map(shown).collect()
    }

    #[test]
    fn the_programs_own_copy_comes_before_a_toolkits() {
        let found = search(&["cuda/lib64/libcupti.so.13"], &["my app/libcupti-1a2b.so.13"], &["cuda"], 13);
        assert_eq!(
            found,
            ["my app/libcupti-1a2b.so.13", "libcupti.so.13", "libcupti.so.12", "cuda/lib64/libcupti.so.13"]
        );
    }

    #[test]
    fn a_cuda_12_wheel_brings_its_own_on_a_newer_driver() {
        let files = ["nvidia/cuda_cupti/lib/libcupti.so.12"];
        let found = search(&files, &["nvidia/cuda_runtime/lib/libcudart.so.12"], &[], 13);
        assert_eq!(found, [files[0], "libcupti.so.12", "libcupti.so.13"]);
    }

    #[test]
    fn a_static_program_uses_a_toolkit_or_an_environment_that_the_driver_can_serve() {
        let files = [
            "cuda/extras/CUPTI/lib64/libcupti.so.12",
            "env/lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13",
        ];
        assert_eq!(search(&files, &[], &["cuda", "env"], 12), ["libcupti.so.12", files[0]]);
        assert_eq!(search(&files, &[], &["cuda", "env"], 13)[2..], [files[1], files[0]]);
    }
}
