//! Chooses which of this machine's GPUs stands in for each recorded one.

use std::collections::BTreeMap;

use gpureel_format::DeviceId;

use crate::{Backend, Error, Gpu, Needed, Ordinal, Result, staging};

/// Readies a GPU with enough memory for each that is needed.
pub fn prepare(
    needed: &[Needed],
    backend: &mut impl Backend,
    notes: &mut Vec<String>,
) -> Result<BTreeMap<DeviceId, Ordinal>> {
    let ordinals = assign(needed, backend.gpus())?;
    backend.prepare(&ordinals, staging::BYTES)?;
    for (needed, &ordinal) in needed.iter().zip(&ordinals) {
        let (free, name) = (backend.free_bytes(ordinal)?, &backend.gpus()[ordinal.0].name);
        if free < needed.memory_bytes {
            let [needed, free] = [needed.memory_bytes, free].map(|bytes| bytes.div_ceil(1 << 20));
            return Err(Error::WrongMachine(format!(
                "it needs {needed} MiB on the {name}, which has {free} MiB free; free some, or use a larger GPU"
            )));
        }
        if *name != needed.name {
            let model = &needed.name;
            notes.push(format!(
                "it was captured on a GPU of another model, the {model}, and ran on the {name}"
            ));
        }
    }
    Ok(needed.iter().map(|it| DeviceId(it.device)).zip(ordinals).collect())
}

/// Gives a different GPU for each that is needed: the same card if it is here, else the same model, else
/// any of the same architecture.
fn assign(needed: &[Needed], here: &[Gpu]) -> Result<Vec<Ordinal>> {
    let preferences: [fn(&Needed, &Gpu) -> bool; 3] =
        [|a, b| a.uuid == b.uuid, |a, b| a.name == b.name, |_, _| true];
    let mut chosen = vec![None; needed.len()];
    for alike in preferences {
        for (index, wanted) in needed.iter().enumerate() {
            let suits = |&Ordinal(it): &Ordinal| {
                here[it].architecture == wanted.architecture && alike(wanted, &here[it])
            };
            let free = (0..here.len()).map(Ordinal).filter(|&it| !chosen.contains(&Some(it))).find(suits);
            chosen[index] = chosen[index].or(free);
        }
    }
    chosen.into_iter().collect::<Option<_>>().ok_or_else(|| {
        let wanted = list(needed.iter().map(|it| (&it.architecture, &it.name)));
        let found = list(here.iter().map(|it| (&it.architecture, &it.name)));
        Error::WrongMachine(format!(
            "it needs {wanted}, and this machine has {found}; a capture holds code for its own architecture \
             alone, so replay it on such a machine, or capture the program again here"
        ))
    })
}

fn list<'a>(gpus: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    let mut counts = BTreeMap::new();
    gpus.for_each(|gpu| *counts.entry(gpu).or_insert(0) += 1);
    let parts = counts.iter().map(|((architecture, name), &count)| {
        format!("{count} {architecture} GPU{} ({name})", if count == 1 { "" } else { "s" })
    });
    parts.reduce(|all, next| format!("{all} and {next}")).unwrap_or_else(|| "no GPU".to_owned())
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
        let need = |Gpu { name, architecture, uuid }| Needed {
            device: 0,
            name,
            architecture,
            memory_bytes: 0,
            uuid,
        };
        let needed: Vec<_> = needed.iter().map(|it| need(gpu(it))).collect();
        let here: Vec<_> = here.iter().map(|it| gpu(it)).collect();
        assign(&needed, &here).map(|chosen| chosen.iter().map(|it| it.0).collect())
    }

    #[test]
    fn the_same_card_beats_the_same_model_which_beats_the_same_architecture() {
        let here = ["sm_80 A100 a", "sm_90 H100 b", "sm_90 H200 c", "sm_90 H200 d"];
        assert_eq!(assigned(&["sm_90 H200 x", "sm_90 H200 y", "sm_90 H200 c"], &here).unwrap(), [3, 1, 2]);
    }

    #[test]
    fn another_architecture_or_too_few_gpus_is_explained() {
        let message = assigned(&["sm_90 H200 x"], &["sm_80 A100 a"]).unwrap_err().to_string();
        assert!(
            message.starts_with("it needs 1 sm_90 GPU (H200), and this machine has 1 sm_80 GPU (A100);"),
            "{message}"
        );
        let message = assigned(&["sm_90 H200 x", "sm_90 H200 y"], &["sm_90 H200 x"]).unwrap_err().to_string();
        assert!(
            message.starts_with("it needs 2 sm_90 GPUs (H200), and this machine has 1 sm_90"),
            "{message}"
        );
    }
}
