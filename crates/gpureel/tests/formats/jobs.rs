//! Several ranks' files: how many can be read, what is communication, and when two files are one job.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use gpureel_test_needs::needs;
use gpureel_test_support::corpus;
use serde_json::{Value, json};

use crate::folder::{Folder, stdout};
use crate::planted::Planted;

#[test]
fn a_job_can_have_more_files_than_a_process_has_descriptors() {
    let folder = Folder::with(Planted::repeating(&[("gemm", 10)], 5).json());
    folder.text("export trace -o one.reel");
    let one = folder.read("one.reel");
    for rank in 0..1100 {
        folder.write(&format!("job/{rank}.reel"), &one);
    }
    let summary = |folder: &Folder| -> Value {
        serde_json::from_str(&folder.text_after("ulimit -n 1024", "summary --json job")).unwrap()
    };
    let whole = summary(&folder);
    assert!(whole["kernels"] == 5500 && whole["complete"] == true);
    folder.write("job/1099.reel", &one[..one.len() - 30]);
    assert_eq!(summary(&folder)["complete"], false);
}

/// The communication time and its exposed part, when a kernel runs for 200 µs and the first 50 overlap a GEMM.
fn communication(name: &str, added: &str) -> Value {
    let mut trace = Planted::default();
    trace.launch(1, 0, "gemm", 10, 100);
    trace.launch(2, 5, name, 60, 200);
    let folder = Folder::with(trace.json());
    let mut command = folder.command(env!("CARGO_BIN_EXE_gpureel"));
    command.args(["summary", "--json", "trace"]).env("GPUREEL_COMMUNICATION_KERNELS", added);
    let summary: Value = serde_json::from_str(&stdout(command.output().unwrap())).unwrap();
    json!([summary["communication_ns"], summary["exposed_communication_ns"]])
}

#[test]
fn communication_kernels_come_from_one_table_that_a_user_can_add_to() {
    for name in [
        "void deep_ep::intranode::dispatch<8, 768, 8192>(int4*, float*, int*)",
        "_ZN7deep_ep9intranode7combineILi8EEEvPf",
        "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)",
        "ncclSymkDevKernel_AllReduce_AGxLL_R_sum_bf16",
        "void vllm::cross_device_reduce_1stage<half, 2>(int)",
    ] {
        assert_eq!(communication(name, ""), json!([200_000, 150_000]), "{name}");
    }
    for name in
        ["void deep_ep::layout::get_dispatch_layout<256>(int)", "block_all_reduce_softmax", "_ZN4halo4pushEv"]
    {
        assert_eq!(communication(name, ""), json!([0, 0]), "{name}");
    }
    assert_eq!(communication("_ZN4halo4pushEv", "other, Halo::push,"), json!([200_000, 150_000]));
}

fn by_rank(summary: &Value) -> Value {
    let rows = summary["ranks"]["by_rank"].as_array().unwrap().iter();
    rows.map(|row| json!([row["rank"], row["collectives"], row["collective_time_ns"]])).collect()
}

#[test]
fn a_collective_that_overlaps_no_other_ranks_is_still_counted() {
    let folder = Folder::new();
    for (rank, alone_at) in [(0, 3000), (1, 4000)] {
        let mut trace = Planted::default().of_rank(rank, 8);
        for &at in [1000, 2000, alone_at].iter() {
            trace.launch(1, at - 5, "ncclKernel_SendRecv", at, 100);
        }
        folder.write(&format!("job/{rank}.json"), trace.json());
    }
    let summary = folder.json("summary --json job");
    assert_eq!(by_rank(&summary), json!([[0, 3, 300_000], [1, 3, 300_000]]));
    assert_eq!(summary["ranks"]["matched_collectives"], 2);
    assert_eq!(summary["partial_job"], json!({"ranks": 2, "world_size": 8}));
    for command in ["summary job", "timeline job", "deps job", "diff job job", "query job SELECT(1)"] {
        assert!(folder.text(command).contains("these are 2 of 8 ranks"), "{command}");
    }
    assert_eq!(folder.json("summary --json job/0.json")["partial_job"], Value::Null);
}

#[needs(corpus)]
#[test]
fn two_of_128_real_ranks_have_all_their_collectives() {
    let corpus = corpus();
    let job = corpus.join("kineto/hta_2rank");
    let summary = stdout(Folder::new().run_with("summary --json", &[job.to_str().unwrap()]));
    let summary: Value = serde_json::from_str(&summary).unwrap();
    // The sums of the `dur` of each file's NCCL kernels.
    assert_eq!(by_rank(&summary), json!([[0, 10, 396_199_000], [1, 10, 379_053_000]]));
    assert_eq!(summary["partial_job"], json!({"ranks": 2, "world_size": 128}));
}

/// Whether `open` serves a diff, and not one job.
fn opens_as_diff(folder: &Folder, words: &str) -> bool {
    let mut command = folder.command(env!("CARGO_BIN_EXE_gpureel"));
    let mut server =
        command.args(words.split(' ')).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (host, token) = address.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut connection = TcpStream::connect(host).unwrap();
    write!(connection, "GET /contents{token} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
    let mut response = String::new();
    connection.read_to_string(&mut response).unwrap();
    server.kill().and_then(|()| server.wait()).unwrap();
    let document: Value = serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
    !document["diff"].is_null()
}

#[test]
fn two_files_of_different_world_sizes_are_compared_and_a_flag_decides_otherwise() {
    let folder = Folder::new();
    for (name, rank, world_size) in [("3of8", 3, 8), ("1of8", 1, 8), ("1of2", 1, 2)] {
        folder.write(name, Planted::repeating(&[("gemm", 10)], 2).of_rank(rank, world_size).json());
    }
    assert!(opens_as_diff(&folder, "open 3of8 1of2") && !opens_as_diff(&folder, "open --job 3of8 1of2"));
    assert!(!opens_as_diff(&folder, "open 3of8 1of8") && opens_as_diff(&folder, "open --diff 3of8 1of8"));
    folder.exits("summary 3of8 1of2", 0, "world sizes are 2 and 8");
    folder.refuses("report --diff 3of8", &[], "compares two");
}

#[needs(corpus)]
#[test]
fn real_traces_of_different_world_sizes_are_compared() {
    let corpus = corpus();
    let folder = Folder::new();
    for side in ["control", "test"] {
        folder.write(side, std::fs::read(corpus.join(format!("kineto/hta_diff_{side}.json.gz"))).unwrap());
    }
    assert!(opens_as_diff(&folder, "open control test"));
}
