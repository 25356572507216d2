//! Recordings from a real GPU, against what their programs' sources imply.

use std::path::PathBuf;

use gpureel_format::{Reel, Select};
use serde_json::{Value, json};

use crate::file::{File, SUBCOMMANDS, assert_has, gpureel, stdout};

fn path(name: &str) -> PathBuf {
    format!("{}/../../testdata/h200/{name}.reel", env!("CARGO_MANIFEST_DIR")).into()
}

fn real(name: &str) -> File {
    File::with_bytes(&std::fs::read(path(name)).unwrap())
}

fn kernels(file: &File, keys: &[&str]) -> Vec<Value> {
    let events = file.json("view --kind kernel");
    events["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| keys.iter().map(|&key| row[key].clone()).collect())
        .collect()
}

#[track_caller]
fn assert_refused(output: std::process::Output, status: i32, words: &str) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), message.lines().count(), output.stdout.len()),
        (Some(status), 1, 0),
        "{message}"
    );
    assert!(message.contains(words), "{message}");
}

#[test]
fn every_file_that_is_kept_opens_in_every_subcommand() {
    let folders = ["h200", "golden"].map(|name| path("").parent().unwrap().with_file_name(name));
    let files =
        folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    let files =
        Vec::from_iter(files.filter(|path| path.extension().is_some_and(|extension| extension == "reel")));
    assert!(files.len() >= 12);
    for (file, subcommand) in files.iter().flat_map(|file| SUBCOMMANDS.map(|subcommand| (file, subcommand))) {
        assert!(!stdout(&mut gpureel(subcommand, file)).is_empty());
    }
}

#[test]
fn a_trace_has_each_kind_of_event() {
    let file = real("events-trace");
    assert_has(
        &file.json("info"),
        json!({"complete": true, "lost_events": 0, "launch_calls": 1, "failed_calls": 1}),
    );
    let summary = file.json("summary");
    assert_has(&summary, json!({"kernels": 1, "memcpys": 1, "memsets": 1}));
    assert_has(
        &summary["by_memcpy"][0],
        json!({"direction": "device_to_host", "to": "pinned", "bytes": 256}),
    );
    assert_eq!(
        kernels(&file, &["name", "grid", "block", "dynamic_shared_bytes"]),
        [json!(["shaped", [2, 3, 4], [16, 2, 1], 512])]
    );
}

#[test]
fn kernels_in_graphs_and_in_children_have_their_numbers() {
    let in_order = (0..18).map(|index| json!([index + 1, format!("k{}", index % 9 + 1)]));
    assert_eq!(kernels(&real("graphs-trace"), &["launch", "name"]), Vec::from_iter(in_order));
    let by_process = (1..=5).flat_map(|process| (1..=process).map(move |launch| json!([process, launch])));
    assert_eq!(kernels(&real("children-trace"), &["process", "launch"]), Vec::from_iter(by_process));
}

#[test]
fn a_dry_run_says_what_a_replay_needs_and_claims_no_verdict() {
    let report = real("virtual_memory").json("replay --dry-run");
    assert_has(
        &report,
        json!({"verdict": "unverified", "executed": false, "launches": 2, "checks": 3, "checks_differing": 0}),
    );
    assert_has(&report["gpus"][0], json!({"architecture": "sm_90", "memory_bytes": 4 << 20}));
    let text = real("overwritten_check").text("replay --dry-run");
    assert!(
        text.contains("needs: a GPU of architecture sm_90 with 4.00 KiB free")
            && text.contains("note: 1 of the copies"),
        "{text}"
    );
}

#[test]
fn a_replay_that_cannot_be_done_says_why() {
    let whole = std::fs::read(path("chase")).unwrap();
    let mut newer = whole.clone();
    newer[8] = 99;
    for subcommand in ["replay", "replay --dry-run", "replay --json"] {
        assert_refused(real("events-trace").run(subcommand), 3, "record with `gpureel capture`");
        assert_refused(real("managed").run(subcommand), 3, ": cuMemAllocManaged cannot be replayed\n");
        assert_refused(File::with_bytes(&whole[..whole.len() - 20]).run(subcommand), 3, "incomplete");
        assert_refused(File::with_bytes(b"{\"events\": []}").run(subcommand), 2, "not a .reel file");
        assert_refused(File::with_bytes(&newer).run(subcommand), 2, "upgrade gpureel");
    }
    assert_refused(
        gpureel("replay", &path("chase")).env("CUDA_VISIBLE_DEVICES", "").output().unwrap(),
        3,
        "NVIDIA",
    );
}

#[test]
fn doctor_says_what_is_missing() {
    let output = gpureel("doctor", "--json".as_ref()).env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    let diagnosis: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert_has(&diagnosis, json!({"can_trace": false, "can_capture": false, "can_replay": false}));
    assert_has(&diagnosis["checks"][0], json!({"name": "injection", "ok": true}));
    let problem = diagnosis["checks"].as_array().unwrap().iter().find(|check| check["ok"] == false).unwrap();
    assert!(problem["detail"].as_str().unwrap().contains("NVIDIA"), "{problem}");
}

#[test]
fn a_real_file_cut_at_any_byte_gives_its_whole_chunks() {
    let whole = std::fs::read(path("children-trace")).unwrap();
    let chunks = Reel::from_bytes(whole.clone()).unwrap().chunks().to_vec();
    for len in 0..whole.len() {
        let held =
            Vec::from_iter(chunks.iter().copied().filter(|chunk| chunk.offset + chunk.size() <= len as u64));
        match Reel::from_bytes(whole[..len].to_vec()) {
            Ok(reel) => {
                assert!(reel.chunks() == held && !reel.is_complete(), "{len}");
                assert!(reel.events(Select::default()).all(|event| event.is_ok()), "{len}");
            }
            Err(error) => assert!(held.is_empty(), "{len}: {error}"),
        }
    }
}
