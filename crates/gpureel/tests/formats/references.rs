//! The stand-ins' output beside that of the originals, but for what `docs/compatibility.md` lists.

use std::fs;
use std::path::Path;

use gpureel_test_needs::needs;
use gpureel_test_support::corpus;
use serde_json::Value;

use crate::folder::Folder;

fn reference(corpus: &Path, name: &str) -> String {
    fs::read_to_string(corpus.join("reference-output").join(name)).unwrap()
}

#[needs(corpus)]
#[test]
fn rpt() {
    let corpus = corpus();
    let folder = Folder::with(fs::read(corpus.join("synthetic/hcc_profile.txt")).unwrap());
    // The original drops the last record, as naming it for the stop does here.
    for (name, flags) in [
        ("default", "-R @95"),
        ("text", "-R @95 -t"),
        ("no_gaps", "-R @95 --no_gaps"),
        ("ignore_barriers", "-R @95 --ignore_barriers --topn 3"),
        ("gaps", "-R @95 --gaps 5 500"),
        ("roi", "-r %MyMarker -R @80"),
    ] {
        let ours = folder.text(&format!("compat rpt trace {flags}"));
        let theirs = reference(&corpus, &format!("hcc_profile.rpt-{name}.txt"));
        assert_eq!(ours.lines().count(), theirs.lines().count(), "{name}");
        for (ours, theirs) in ours.lines().zip(theirs.lines()) {
            // Rows with one total come in no defined order, so any of them may be the last to be shown.
            assert!(
                ours == theirs || ours.contains("%   ") && ours[..54] == theirs[..54] && is_tied(ours),
                "{name}:\n{ours}\n{theirs}"
            );
        }
    }
}

/// Several of the log's kernels run once, for one of these times.
fn is_tied(row: &str) -> bool {
    ["5.4", "4.8", "3.5", "6.1"].contains(&row[14..25].trim())
}

fn events(text: &str) -> Vec<Value> {
    serde_json::from_value(serde_json::from_str::<Value>(text).unwrap()["traceEvents"].take()).unwrap()
}

#[needs(corpus)]
#[test]
fn the_generator() {
    let corpus = corpus();
    for (log, flag) in [
        ("rtg_trace.txt.4905", ""),
        ("rtg_trace.txt.4905", "-k"),
        ("rtg_trace.txt.4905", "-f"),
        ("rtg_trace.txt.4905", "-p"),
        ("hcc_profile.txt", "-g"),
    ] {
        let folder = Folder::with(fs::read(corpus.join("synthetic").join(log)).unwrap());
        folder.text(&format!(
            "compat rocm-timeline-generator {flag} {} trace",
            if flag == "-p" { "-f" } else { "" }
        ));
        let mut ours = events(&String::from_utf8(folder.read("out.json")).unwrap());
        let mut theirs =
            events(&reference(&corpus, &format!("{}.generator{flag}.json", log.split('.').next().unwrap())));
        assert_eq!(ours.len(), theirs.len(), "{flag}");
        for (ours, theirs) in ours
            .iter_mut()
            .zip(&mut theirs)
            .map(|(a, b)| (a.as_object_mut().unwrap(), b.as_object_mut().unwrap()))
        {
            // Only a later revision has a -p that works. It adds signals, and draws enqueueing in its own way.
            if flag == "-p" && ours.get("ph").is_some_and(|phase| phase != "M") {
                let is_enqueueing = ours["tid"] == 100001 && theirs["tid"] == 10000001;
                for key in ["args", "bp", "tid", "dur"].into_iter().take(if is_enqueueing { 4 } else { 2 }) {
                    ours.remove(key);
                    theirs.remove(key);
                }
            }
            // The original works in doubles, and gives overlaps as gaps of negative length.
            for key in ["ts", "dur"] {
                let [a, b] = [ours.remove(key), theirs.remove(key)]
                    .map(|removed| removed.map_or(0.0, |number| number.as_f64().unwrap().max(0.0)));
                assert!((a - b).abs() < 0.003, "{flag}: {key} is {a}, not {b}, in {ours:?}");
            }
            assert_eq!(ours, theirs, "{flag}");
        }
    }
}

#[needs(corpus)]
#[test]
fn tracesmith_cli() {
    let corpus = corpus();
    for file in ["all_fields", "record_simulated"] {
        let folder = Folder::new();
        folder.write(&format!("{file}.sbt"), fs::read(corpus.join(format!("sbt/{file}.sbt"))).unwrap());
        for (name, subcommand) in
            [("info", "info"), ("view", "view"), ("stats", "view --stats"), ("json", "view -f json")]
        {
            let mut theirs = reference(&corpus, &format!("{file}.tracesmith-{name}.txt"));
            if name == "json" {
                theirs = theirs[theirs.find('[').unwrap()..].replace("\"é\"", "\\\"é\\\"");
            }
            assert_eq!(
                folder.text(&format!("compat tracesmith-cli {subcommand} {file}.sbt")),
                theirs,
                "{file}: {name}"
            );
        }
    }
}
