//! `gpureel query`

use std::collections::BTreeSet;

use serde_json::json;

use crate::folder::{Folder, fixture, stdout};
use crate::sample::sample;

#[test]
fn the_views_answer_the_usual_questions() {
    let folder = Folder::with(fixture("pytorch.json"));
    folder.text("export trace -o trace.sqlite");
    for (sql, rows) in [
        (
            "SELECT name, calls, total_ns, percent FROM kernel_summary",
            json!([["scale(float*, int)", 1, 3001, 100.0]]),
        ),
        ("SELECT name, total_ns FROM call_summary LIMIT 1", json!([["cudaMemcpyAsync", 3000]])),
        (
            "SELECT direction, bytes, round(bytes_per_second) FROM copy_summary",
            json!([["device_to_host", 4096, 2730666667.0]]),
        ),
        ("SELECT launch, call_name, delay_ns FROM launches", json!([[1, "cudaLaunchKernel", 501]])),
        ("SELECT * FROM gaps", json!([[0, 5002, 6500, 1498, "device_to_host"]])),
    ] {
        assert_eq!([folder.ask(sql), folder.ask_of("trace.sqlite", sql)], [rows.clone(), rows]);
    }
}

#[test]
fn an_export_without_the_columns_on_missing_ranks_still_opens() {
    let folder = Folder::with(fixture("pytorch.json"));
    folder.text("export trace -o trace.sqlite");
    let as_released =
        "ALTER TABLE recording DROP partial_job_ranks; ALTER TABLE recording DROP partial_job_world_size";
    rusqlite::Connection::open(folder.path("trace.sqlite")).unwrap().execute_batch(as_released).unwrap();
    assert_eq!(folder.ask_of("trace.sqlite", "SELECT count(*) FROM kernels"), json!([[1]]));
}

#[test]
fn the_manual_has_every_table_and_column() {
    let manual = std::fs::read_to_string(gpureel_test_support::root().join("docs/sql.md")).unwrap();
    let sql = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.name NOT GLOB 'raw_*'";
    let rows = Folder::with(fixture("pytorch.json")).ask(sql);
    let names = BTreeSet::from_iter(
        rows.as_array()
            .unwrap()
            .iter()
            .flat_map(|row| row.as_array().unwrap())
            .map(|cell| cell.as_str().unwrap()),
    );
    assert!(names.len() > 80);
    assert_eq!(Vec::from_iter(names.iter().filter(|name| !manual.contains(&format!("`{name}`")))), [&""; 0]);
}

#[test]
fn text_stays_text() {
    let folder = Folder::with(sample(0).bytes);
    let sql = "SELECT DISTINCT name, -1 AS n, NULL AS none FROM kernels WHERE length(name) BETWEEN 15 AND 99 ORDER BY 1";
    let csv = r#""name","n","none"
"'=1+cmd|' /C x'!A0",-1,
"bell\u{7} tab\t line\nescape\u{1b}[2J",-1,
"say ""hi"" 'there' \ ; --",-1,
"#;
    assert_eq!(stdout(folder.run_with("query --csv trace", &[sql])), csv);
    let table = r#"name                                    n  none
=1+cmd|' /C x'!A0                      -1
bell\u{7} tab\t line\nescape\u{1b}[2J  -1
say "hi" 'there' \ ; --                -1
"#;
    assert_eq!(stdout(folder.run_with("query trace", &[sql])), table);
}

#[test]
fn a_long_answer_streams() {
    let sql =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1999) SELECT i FROM n";
    let text = stdout(Folder::with(fixture("hcc.txt")).run_with("query trace", &[sql]));
    assert_eq!((text.lines().count(), text.lines().last()), (2000, Some("1999")));
}

#[test]
fn a_loss_comes_with_every_answer() {
    let folder = Folder::with(fixture("nsys.sql"));
    assert!(stdout(folder.run_with("query trace", &["SELECT 1"])).starts_with("LOST: 1 event"));
    assert!(
        String::from_utf8_lossy(&folder.run_with("query --csv trace", &["SELECT 1"]).stderr).contains("LOST")
    );
    assert_eq!(folder.json("query --json trace SELECT(1)")["lost_events"], 1);
}

#[test]
fn a_query_only_reads() {
    let folder = Folder::with(fixture("pytorch.json"));
    folder.text("export trace -o trace.sqlite");
    let before = folder.read("trace.sqlite");
    for (sql, cause) in [
        ("DELETE FROM raw_kernels", "only reads"),
        ("VACUUM INTO 'copy'", "only reads"),
        ("ATTACH 'copy' AS other", "only reads"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("SELECT * FROM kernel", "there are accesses, barriers, call_summary"),
        ("SELECT size FROM kernels", "table_info"),
    ] {
        for words in ["query trace", "query trace.sqlite"].iter() {
            folder.refuses(words, &[sql], cause);
        }
    }
    assert!(folder.read("trace.sqlite") == before && !folder.path("copy").exists());
}

#[test]
fn a_query_may_begin_with_a_comment_and_a_gzipped_export_is_named() {
    let folder = Folder::with(crate::folder::fixture("pytorch.json"));
    assert_eq!(folder.ask("-- a comment\nSELECT 7"), json!([[7]]));
    folder.text("export trace -o out.sqlite.gz");
    folder.refuses("query out.sqlite.gz", &["SELECT 7"], "gunzip it");
}
