//! No command replaces its input, a user's own file or a device, and what each writes is private.

use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use crate::folder::{Folder, fixture};
use crate::planted::{Planted, capture, mode};

#[test]
fn no_output_replaces_its_input_by_any_name() {
    let folder = Folder::with(capture());
    fs::hard_link(folder.path("trace"), folder.path("hard")).unwrap();
    symlink("trace", folder.path("soft")).unwrap();
    for output in ["trace", "./hard", "soft"] {
        for (command, cause) in [
            ("export trace -f chrome --force -o", "the trace itself"),
            ("export soft -f sqlite --force -o", "the trace itself"),
            ("report trace --force -o", "the trace itself"),
            ("strip trace --force -o", "the capture itself"),
            ("extract trace --launch 1 --force -o", "the capture itself"),
            ("memtrace trace --force -o", "the capture itself"),
            ("counters trace --force -o", "the capture itself"),
            ("replay trace --force --record", "the capture itself"),
            ("compat rocm-timeline-generator trace -o", "one of the inputs"),
            ("compat rpt trace -g", "one of the inputs"),
        ] {
            folder.refuses(command, &[output], cause);
        }
        for recorder in ["trace --force", "capture --force", "compat hiptracer"] {
            folder.refuses(recorder, &["-o", output, "cat", "trace"], "the program's command line names");
        }
        assert!(folder.read(output) == capture());
    }
}

#[test]
fn no_output_replaces_a_member_of_an_input_folder() {
    let folder = Folder::new();
    for name in ["job/a.reel", "job/b.reel"].iter() {
        folder.write(name, capture());
    }
    fs::hard_link(folder.path("job/b.reel"), folder.path("hard")).unwrap();
    for command in ["export job -o job/a.reel", "report job -o job/b.reel", "export job -f chrome -o hard"] {
        folder.refuses(command, &["--force"], "one of the traces in the folder");
    }
    let trace = gpureel::Trace::open(folder.path("job")).unwrap();
    let error = trace.export(folder.path("job/a.reel"), None, true).unwrap_err();
    assert_eq!(error.kind(), gpureel::ErrorKind::Write);
    assert!(folder.read("job/a.reel") == capture() && folder.read("job/b.reel") == capture());

    folder.write("old/events_0", capture());
    folder.refuses("export old/events_0 -f ctf -o old --force", &[], "the trace itself");
}

#[test]
fn a_pipe_a_device_or_a_socket_is_never_replaced() {
    let folder = Folder::with(capture());
    assert!(folder.command("mkfifo").arg("pipe").status().unwrap().success());
    let _socket = UnixListener::bind(folder.path("socket")).unwrap();
    for command in
        ["strip trace -o", "extract trace --launch 1 -o", "memtrace trace -o", "replay trace --record"]
    {
        folder.refuses(command, &["pipe", "--force"], "a device or a pipe, which is never replaced");
    }
    folder.refuses("export trace -f chrome -o socket --force", &[], "a socket");
    let kind = |name| folder.path(name).metadata().unwrap().file_type();
    assert!(kind("pipe").is_fifo() && kind("socket").is_socket());

    // An export is written through a pipe.
    let reader =
        folder.command("cat").arg("pipe").stdout(fs::File::create(folder.path("piped")).unwrap()).spawn();
    folder.text("export trace -f reel -o pipe");
    assert!(reader.unwrap().wait().unwrap().success() && folder.read("piped") == capture());
}

#[test]
fn a_users_files_inside_an_earlier_export_stay() {
    let folder = Folder::with(fixture("pytorch.json"));
    folder.text("export trace -o out.parquet");
    let host = folder.path("out.parquet/kernels").read_dir().unwrap().next().unwrap().unwrap().path();
    let notes = [host.join("notes.md"), host.join("rank=0/mine.parquet")];
    fs::create_dir_all(host.join("rank=0")).unwrap();
    for path in notes.iter() {
        fs::write(path, "mine").unwrap();
    }
    folder.text("export trace -o out.parquet --force");
    assert!(notes.iter().all(|path| fs::read(path).unwrap() == b"mine"));

    for (format, name) in [("ctf", "ctf/metadata"), ("parquet", "parquet/kernels")] {
        folder.write(name, "mine");
        folder.refuses(&format!("export trace -f {format} -o {format} --force"), &[], "is in the way");
        assert_eq!((folder.read(name), folder.path(format).read_dir().unwrap().count()), (b"mine".into(), 1));
    }
}

#[test]
fn hiptracer_overwrites_only_what_the_original_would() {
    let folder = Folder::new();
    folder.write("notes", "mine");
    folder.write("mine.db", crate::folder::database("CREATE TABLE Events (Id); CREATE TABLE Results (Id)"));
    for file in ["notes", "mine.db"] {
        folder.refuses(
            &format!("compat hiptracer -o {file} touch ran"),
            &[],
            "something other than a capture",
        );
    }
    assert!(!folder.path("ran").exists());
    folder.write("earlier.db", fixture("hiptracer.sql"));
    folder.text("compat hiptracer -o earlier.db touch ran");
    assert!(folder.path("ran").exists());
}

#[test]
fn the_manual_replaces_only_its_own_pages() {
    let folder = Folder::new();
    folder.write("man/gpureel-diff.1", "mine");
    folder.refuses("manual man", &[], "gpureel-diff.1 exists");
    assert_eq!(folder.path("man").read_dir().unwrap().count(), 1);
    folder.text("manual man --force");
    folder.text("manual man");
    assert_eq!(mode(&folder.path("man/gpureel-diff.1")), 0o644);
}

#[track_caller]
fn assert_private(path: &Path) {
    assert_eq!(mode(path), if path.is_dir() { 0o700 } else { 0o600 }, "{}", path.display());
    for entry in path.read_dir().into_iter().flatten() {
        assert_private(&entry.unwrap().path());
    }
}

#[test]
fn every_output_is_private_whatever_the_umask_and_the_old_mode() {
    let folder = Folder::with(Planted::repeating(&[("gemm", 10)], 3).json());
    let exports = Vec::from_iter(
        gpureel_formats::export::Format::ALL
            .iter()
            .map(|format| format!("export trace -f {} --force -o", format.name)),
    );
    let others = ["report trace --force -o", "strip trace --force -o", "compat rpt trace -g"];
    let generator = "compat rocm-timeline-generator trace -o";
    for (number, command) in exports.iter().map(String::as_str).chain(others).chain([generator]).enumerate() {
        let output = folder.path(&format!("out{number}"));
        folder.text_after("umask 0", &format!("{command} out{number}"));
        assert_private(&output);
        if output.is_file() {
            fs::set_permissions(&output, std::os::unix::fs::PermissionsExt::from_mode(0o666)).unwrap();
            folder.text_after("umask 0", &format!("{command} out{number}"));
            assert_private(&output);
        }
    }
    fs::create_dir(folder.path("made")).unwrap();
    folder.text_after("umask 0", "export trace -f parquet -o made");
    for entry in folder.path("made").read_dir().unwrap() {
        assert_private(&entry.unwrap().path());
    }
}
