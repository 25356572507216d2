//! Where an export goes, and what it leaves alone.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Output;

use gpureel_format::event::Event;
use gpureel_format::fact::Fact;
use gpureel_format::{Family, ProcessId, Source, Writer};

use crate::folder::{Folder, fixture, stdout};

#[test]
fn an_output_is_replaced_only_with_force() {
    let folder = Folder::with(fixture("pytorch.json"));
    for format in ["perfetto", "sqlite", "sbt", "reel"] {
        folder.write("out", "mine");
        folder.refuses(&format!("export trace -f {format} -o out"), &[], "overwrite it with --force");
        assert_eq!(folder.read("out"), b"mine");
        folder.text(&format!("export trace -f {format} -o out --force"));
        assert_ne!(folder.read("out"), b"mine");
    }
    folder.refuses("export trace -f chrome -o ./trace --force", &[], "the trace itself");
}

#[test]
fn force_takes_only_an_earlier_export_from_a_directory() {
    let folder = Folder::with(fixture("pytorch.json"));
    for (format, stale) in [("ctf", "events_7"), ("parquet", "kernels/host=old/rank=0/part-0.parquet")] {
        let [stale, mine] = [stale, "notes/today.txt"].map(|name| format!("{format}/{name}"));
        for name in [&stale, &mine].iter() {
            folder.write(name, "x");
        }
        folder.refuses(&format!("export trace -f {format} -o {format}"), &[], "--force");
        folder.text(&format!("export trace -f {format} -o {format} --force"));
        assert!(!folder.path(&stale).exists() && folder.path(&mine).exists());
    }
}

#[test]
fn the_copy_of_a_capture_is_private() {
    let folder =
        Folder::with(std::fs::read(gpureel_test_support::root().join("testdata/h200/chase.reel")).unwrap());
    folder.text("export trace -o copy.reel");
    assert_eq!(folder.path("copy.reel").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(folder.read("copy.reel"), folder.read("trace"));
}

/// Gives a record's fields from among the numbers that overflow.
struct Extremes(fastrand::Rng);

impl Source<'static> for Extremes {
    fn number(&mut self) -> u64 {
        self.0.choice([0, 1, 1, 2, 3, u32::MAX.into(), 1 << 63, u64::MAX - 1, u64::MAX]).unwrap()
    }

    fn bytes(&mut self) -> &'static [u8] {
        b""
    }
}

#[test]
fn every_export_takes_any_numbers_and_names() {
    for seed in 0..4 {
        let mut writer = Writer::new(Vec::new());
        let mut numbers = Extremes(fastrand::Rng::with_seed(seed));
        for name in [&b"SBT"[..], b"a\0b\n../..", b"\xff"] {
            writer.intern(name);
        }
        for schema in [Fact::SCHEMAS, Event::SCHEMAS].concat().iter().filter(|schema| schema.name != "Name") {
            for _ in 0..30 {
                if let Some(fact) = Fact::take(schema.kind, &mut numbers) {
                    writer.fact(&fact);
                }
                let process = ProcessId(numbers.number() as u32);
                if let Some(event) = Event::take(schema.kind, &mut numbers) {
                    writer.event(process, &event).unwrap();
                }
            }
        }
        let folder = Folder::with(writer.finish().unwrap());
        for format in gpureel_formats::export::Format::names() {
            folder.text(&format!("export trace -f {format} -o {format} --from 1ns"));
        }
        serde_json::from_slice::<serde_json::Value>(&folder.read("chrome")).unwrap();
        for words in ["rpt trace -t", "rocm-timeline-generator trace hcc -f -g -w"] {
            folder.text(&format!("compat {words}"));
        }
        for file in ["chrome", "rtg", "hcc", "sbt"] {
            assert!(matches!(folder.run(&format!("info {file}")).status.code(), Some(0 | 2)), "{file}");
        }
    }
}

#[test]
fn bad_usage_says_what_is_wanted() {
    let folder = Folder::with(fixture("pytorch.json"));
    folder.refuses("export trace -o out.txt", &[], "--format: perfetto, chrome");
    folder.refuses("export trace -f chrome --from 2s --to 1s", &[], "swap them");
    folder.refuses("export trace -f chrome -o no/such.json", &[], "cannot write no/such.json");
    folder.refuses("export trace -o out.ctf.gz", &[], "cannot be gzipped");
    folder.refuses("export missing -f chrome", &[], "cannot read missing");
    assert_eq!(folder.path("").read_dir().unwrap().count(), 1);
}

/// Sends SIGTERM as soon as there is a draft, and holds the export back until the drafts are gone. The process then
/// takes its time to die, in which the export goes on.
const INTERRUPTER: &str = r#"
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
#define NEXT(name) ((long (*)())dlsym(RTLD_NEXT, #name))
static volatile int is_sent, is_dying;
static void hold(int ms) { while (is_sent && !is_dying && ms--) usleep(1000); }
static int made(const char *path, int result) {
  if (strstr(path, ".gpureel-") && !is_sent) is_sent = 1, kill(getpid(), SIGTERM);
  return result;
}
int mkdir(const char *path, int mode) { return hold(100), made(path, NEXT(mkdir)(path, mode)); }
int open64(const char *path, int flags, int mode) { return hold(100), made(path, NEXT(open64)(path, flags, mode)); }
off_t lseek64(int file, off_t to, int from) { return hold(60000), NEXT(lseek64)(file, to, from); }
int raise(int signal) { return is_dying = 1, usleep(300000), NEXT(raise)(signal); }
"#;

#[test]
fn an_export_that_is_interrupted_leaves_nothing() {
    let tools = Folder::new();
    tools.write("source.c", INTERRUPTER);
    stdout(
        tools.command("cc").args("-D_GNU_SOURCE -shared -fPIC source.c -ldl".split(' ')).output().unwrap(),
    );
    let folder =
        Folder::with(std::fs::read(gpureel_test_support::root().join("testdata/golden/v1.reel")).unwrap());
    for format in ["ctf", "parquet", "sqlite", "chrome"] {
        let mut export = folder.command(env!("CARGO_BIN_EXE_gpureel"));
        export.env("LD_PRELOAD", tools.path("a.out")).args(["export", "trace", "-f", format, "-o", "out"]);
        let Output { status, stderr, .. } = export.output().unwrap();
        let said = String::from_utf8_lossy(&stderr);
        assert!(
            status.signal() == Some(libc::SIGTERM) && !said.contains("cannot"),
            "{format}: {status}: {said}"
        );
        assert_eq!(folder.path("").read_dir().unwrap().count(), 1, "{format}");
    }
}
