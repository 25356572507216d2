//! A PyTorch whose version or layouts are not known is left alone.

use crate::recording::Recording;
use crate::{cc, folder};

#[test]
fn it_is_explained_once_and_never_called() {
    let folder = folder();
    let program = cc("unknown_torch.c", folder.path().join("program"), &[]);
    for (version, why) in [
        ("-DMINOR=99", "gpureel knows releases 2.9 to 2.16, and this is 2.99.0"),
        ("-DNO_VERSION", "and this is an older one"),
        (
            "-DMINOR=12",
            "this build of PyTorch 2.12.0 lays out its objects in a way that gpureel does not know",
        ),
    ] {
        let flags = ["-DLIBRARY", version, "-shared", "-fPIC", "-Wl,-soname,libtorch_cpu.so"];
        let library = cc("unknown_torch.c", folder.path().join("libtorch_cpu.so"), &flags);
        for (subcommand, times) in [("capture --cpu", 1), ("trace --cpu --without operators", 0)] {
            let recording = Recording::of(subcommand, &program, &[library.to_str().unwrap()]);
            let recording = recording.prints("7 fine\n7 fine\n");
            assert_eq!(recording.run.stderr.matches(why).count(), times, "{recording}");
        }
    }
}
