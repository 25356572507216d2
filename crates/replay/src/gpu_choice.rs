//! Chooses which of this machine's GPUs replays each recorded one.

use std::collections::BTreeMap;

use gpureel_format::DeviceId;

use crate::{Backend, Error, Gpu, NeededGpu, Ordinal, Result, staging};

/// Chooses and readies a GPU with enough memory for each that is needed. A change of model is added to `notes`.
pub fn prepare(
    needed: &[NeededGpu],
    backend: &mut impl Backend,
    notes: &mut Vec<String>,
) -> Result<BTreeMap<DeviceId, Ordinal>> {
    let ordinals = assign(needed, backend.gpus())?;
    let mut used = Vec::new();
    for ordinal in &ordinals {
        if !used.contains(ordinal) {
            used.push(*ordinal);
        }
    }
    backend.prepare(&used, staging::BYTES)?;
    if used.len() < needed.len() {
        notes.push(format!(
            "its {} GPUs were replayed on {}, so its times mean little, and a kernel that waits for another GPU's may never end",
            needed.len(),
            used.len()
        ));
    }
    for (recorded, &ordinal) in needed.iter().zip(&ordinals) {
        let free_bytes = backend.free_bytes(ordinal)?;
        let name = &backend.gpus()[ordinal.0].name;
        let sharing = needed.iter().zip(&ordinals).filter(|&(_, &other)| other == ordinal);
        let needed_bytes = sharing.fold(0u64, |sum, (gpu, _)| sum.saturating_add(gpu.memory_bytes));
        if free_bytes < needed_bytes {
            let needed = needed_bytes.div_ceil(1 << 20);
            let free = free_bytes.div_ceil(1 << 20);
            return Err(Error::WrongMachine(format!(
                "it needs {needed} MiB on the {name}, which has {free} MiB free; free some, or use a larger GPU"
            )));
        }
        if *name != recorded.name {
            let model = &recorded.name;
            notes.push(format!(
                "it was captured on a GPU of another model, the {model}, and ran on the {name}"
            ));
        }
    }
    Ok(needed.iter().map(|recorded| DeviceId(recorded.device)).zip(ordinals).collect())
}

/// Gives a different GPU for each that is needed: the same card if it is here, else the same model, else
/// any of the same architecture. If there are too few, each that is left shares the one with the least to hold.
fn assign(needed: &[NeededGpu], here: &[Gpu]) -> Result<Vec<Ordinal>> {
    let preferences: [fn(&NeededGpu, &Gpu) -> bool; 3] =
        [|recorded, gpu| recorded.uuid == gpu.uuid, |recorded, gpu| recorded.name == gpu.name, |_, _| true];
    let mut chosen = vec![None; needed.len()];
    for is_preferred in preferences {
        for (index, recorded) in needed.iter().enumerate() {
            if chosen[index].is_some() {
                continue;
            }
            chosen[index] = (0..here.len()).map(Ordinal).find(|&ordinal| {
                let gpu = &here[ordinal.0];
                let is_taken = chosen.contains(&Some(ordinal));
                !is_taken && gpu.architecture == recorded.architecture && is_preferred(recorded, gpu)
            });
        }
    }
    for (index, recorded) in needed.iter().enumerate() {
        let bytes_on = |ordinal: &Ordinal| {
            let placed = needed.iter().zip(&chosen).filter(|(_, chosen)| **chosen == Some(*ordinal));
            placed.fold(0u64, |sum, (gpu, _)| sum.saturating_add(gpu.memory_bytes))
        };
        let fitting = (0..here.len())
            .map(Ordinal)
            .filter(|ordinal| here[ordinal.0].architecture == recorded.architecture);
        chosen[index] = chosen[index].or_else(|| fitting.min_by_key(bytes_on));
    }
    chosen.into_iter().collect::<Option<_>>().ok_or_else(|| {
        let wanted = describe_gpus(needed.iter().map(|gpu| (&gpu.architecture, &gpu.name)));
        let found = describe_gpus(here.iter().map(|gpu| (&gpu.architecture, &gpu.name)));
        Error::WrongMachine(format!(
            "it needs {wanted}, and this machine has {found}; a capture holds code for its own architecture \
             alone, so replay it on such a machine, or capture the program again here"
        ))
    })
}

/// Takes each GPU's architecture and model, and gives words such as "2 sm_90 GPUs (H200)".
fn describe_gpus<'a>(gpus: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    let mut counts = BTreeMap::new();
    for gpu in gpus {
        *counts.entry(gpu).or_insert(0) += 1;
    }
    if counts.is_empty() {
        return "no GPU".to_owned();
    }
    let parts = counts.iter().map(|((architecture, name), &count)| {
        format!("{count} {architecture} GPU{} ({name})", if count == 1 { "" } else { "s" })
    });
    Vec::from_iter(parts).join(" and ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu(description: &str) -> Gpu {
        let [architecture, name, uuid] =
            description.split(' ').map(String::from).collect::<Vec<_>>().try_into().unwrap();
        Gpu { name, architecture, uuid }
    }

    fn assigned(needed: &[&str], here: &[&str]) -> Result<Vec<usize>> {
        let need = |Gpu { name, architecture, uuid }| NeededGpu {
            device: 0,
            name,
            architecture,
            memory_bytes: 0,
            uuid,
        };
        let needed: Vec<_> = needed.iter().map(|description| need(gpu(description))).collect();
        let here: Vec<_> = here.iter().map(|description| gpu(description)).collect();
        assign(&needed, &here).map(|chosen| chosen.iter().map(|ordinal| ordinal.0).collect())
    }

    #[test]
    fn the_same_card_beats_the_same_model_which_beats_the_same_architecture() {
        let here = ["sm_80 A100 a", "sm_90 H100 b", "sm_90 H200 c", "sm_90 H200 d"];
        assert_eq!(assigned(&["sm_90 H200 x", "sm_90 H200 y", "sm_90 H200 c"], &here).unwrap(), [3, 1, 2]);
    }

    #[test]
    fn another_architecture_is_explained() {
        let message = assigned(&["sm_90 H200 x"], &["sm_80 A100 a"]).unwrap_err().to_string();
        assert!(
            message.starts_with("it needs 1 sm_90 GPU (H200), and this machine has 1 sm_80 GPU (A100);"),
            "{message}"
        );
    }

    #[test]
    fn too_few_gpus_are_shared_within_their_architecture() {
        let here = ["sm_80 A100 a", "sm_90 H200 y"];
        assert_eq!(assigned(&["sm_90 H200 x", "sm_90 H200 y"], &here).unwrap(), [1, 1]);
    }
}
