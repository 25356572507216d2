//! The names of CUDA's functions. nvprof stores only CUPTI's callback ids, which never change from release to release.

use std::borrow::Cow;

pub struct Api {
    label: &'static str,
    /// By callback id. Id 0 is no function, and its place is taken by the list's heading.
    names: Vec<&'static str>,
}

impl Api {
    pub fn runtime() -> Api {
        Api { label: "runtime", names: include_str!("runtime_calls.txt").lines().collect() }
    }

    pub fn driver() -> Api {
        Api { label: "driver", names: include_str!("driver_calls.txt").lines().collect() }
    }

    pub fn name(&self, callback_id: u64) -> Cow<'static, str> {
        match self.names.get(callback_id as usize) {
            Some(name) if callback_id != 0 && !name.is_empty() => (*name).into(),
            _ => format!("{} call {callback_id}", self.label).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::roles;

    #[gpureel_test_needs::needs(nvidia_packages)]
    #[test]
    fn the_lists_agree_with_cuptis_headers() {
        let root = gpureel_test_support::nvidia_packages();
        let mut releases = root.read_dir().unwrap().map(|entry| entry.unwrap());
        let release =
            releases.find(|entry| entry.file_name().to_string_lossy().starts_with("cupti-12.8")).unwrap();
        for api in [Api::runtime(), Api::driver()] {
            let header = release.path().join(format!("include/cupti_{}_cbid.h", api.label));
            let mut checked = 0;
            for line in std::fs::read_to_string(header).unwrap().lines() {
                let Some((name, id)) =
                    line.split_once("_TRACE_CBID_").and_then(|(_, rest)| rest.split_once('='))
                else {
                    continue;
                };
                if name.starts_with("cu") {
                    let id = id.trim().trim_end_matches(',').parse().unwrap();
                    assert_eq!(api.name(id).as_bytes(), roles::plain_name(name.trim().as_bytes()));
                    checked += 1;
                }
            }
            assert!(checked > 400);
        }
    }
}
