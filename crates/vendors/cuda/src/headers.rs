//! Tests against NVIDIA's own headers, with a C compiler as the oracle.
//!
//! `cargo xtask setup` fetches the headers of several releases.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpureel_format::event::{Kernel, Memcpy, Memory, Memset};
use gpureel_format::{DeviceId, Time};

use crate::calls::{self, request::DECODED};
use crate::cupti::layout::{Activity, Layout};
use crate::cupti::version_of;

/// The headers of one release of CUPTI, then those that they include.
struct Release {
    name: String,
    includes: Vec<PathBuf>,
}

fn releases() -> Vec<Release> {
    let root = gpureel_test_support::nvidia_packages();
    let names = root.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let release = |name: String| {
        let major = name.strip_prefix("cupti-")?.get(..2)?;
        let includes = [&name, &format!("runtime-{major}"), "crt"]
            .map(|folder| root.join(folder).join("include"))
            .into();
        Some(Release { name, includes })
    };
    let releases: Vec<_> = names.filter_map(release).collect();
    for major in ["cupti-12", "cupti-13"] {
        assert!(
            releases.iter().any(|release| release.name.starts_with(major)),
            "{major} is not in {}",
            root.display()
        );
    }
    releases
}

impl Release {
    fn header(&self, name: &str) -> String {
        std::fs::read_to_string(self.includes[0].join(name)).unwrap()
    }

    /// Compiles and runs a C program, and gives its output.
    fn run(&self, source: &str) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("test.c"), source).unwrap();
        let includes = self.includes.iter().flat_map(|folder| [Path::new("-I"), folder]);
        let built = Command::new("cc").args(includes).arg("test.c").current_dir(&folder).output().unwrap();
        assert!(built.status.success(), "{}: {}", self.name, String::from_utf8_lossy(&built.stderr));
        Command::new(folder.path().join("a.out")).output().unwrap().stdout
    }

    /// The structure that this release fills for a kind: the last of its versions.
    fn structure(&self, kind: &str) -> String {
        let start = format!("}} CUpti_Activity{kind}");
        let header = self.header("cupti_activity.h");
        let versions = header
            .lines()
            .filter_map(|line| line.strip_prefix(&start)?.strip_suffix(';')?.parse::<u32>().ok());
        format!("CUpti_Activity{kind}{}", versions.max().unwrap())
    }

    /// Has C fill a record, with every other byte set, and reads it as the hooks would.
    fn read(&self, structure: &str, kind: &str, fields: &str) -> Activity {
        let shared = "start = 1000, end = 1700, deviceId = 3, streamId = 14, correlationId = 99, graphId = 5";
        let sets: String =
            shared.split(", ").chain(fields.split(", ")).map(|set| format!("r.{set};")).collect();
        let output = self.run(&format!(
            "#include <stdio.h>\n#include <cupti_activity.h>\n#include <cupti_version.h>\n
            int main() {{
                unsigned version = CUPTI_API_VERSION;
                {} r;
                memset(&r, 0xa5, sizeof r);
                r.kind = CUPTI_ACTIVITY_KIND_{kind}; {sets}
                fwrite(&version, sizeof version, 1, stdout);
                fwrite(&r, sizeof r, 1, stdout);
            }}",
            self.structure(structure)
        ));
        let (version, record) = output.split_first_chunk().unwrap();
        let version = version_of(u32::from_le_bytes(*version));
        assert!(self.name.starts_with(&format!("cupti-{version}.")), "{} reads as {version}", self.name);
        // Zeros after the record would show in any field that was read from past its end.
        let record = [record, &[0; 256]].concat();
        // SAFETY: this is a whole record of that version, with room to spare.
        unsafe { Layout::of(version).read(record.as_ptr().cast()) }.unwrap()
    }
}

#[gpureel_test_needs::needs(nvidia_packages)]
#[test]
fn activity_records_read_as_each_release_lays_them_out() {
    let (start, duration, device, stream, call, graph) = (Time(1000), 700, DeviceId(3), 14, 99, 5);
    for release in releases() {
        let fields = "gridX = 21, gridY = 22, gridZ = 23, blockX = 31, blockY = 32, blockZ = 33, clusterX = 41, \
            clusterY = 42, clusterZ = 43, registersPerThread = 168, staticSharedMemory = 512, \
            dynamicSharedMemory = 65536, localMemoryPerThread = 24, name = (char *)0x1234, graphNodeId = 0x500000007";
        let kernel = Kernel {
            grid: [21, 22, 23],
            block: [31, 32, 33],
            cluster: [41, 42, 43],
            registers: 168,
            static_shared_bytes: 512,
            dynamic_shared_bytes: 65536,
            local_bytes: 24,
            ..Kernel { start, duration, device, stream, call, graph, ..Kernel::default() }
        };
        let expected = Activity::Kernel { kernel, name: 0x1234 as _, node_id: 0x5_0000_0007 };
        assert_eq!(release.read("Kernel", "CONCURRENT_KERNEL", fields), expected, "{}", release.name);

        let (bytes, from, to) = (1 << 33, Memory::Pinned, Memory::Device);
        let copy =
            Memcpy { start, duration, device, stream, call, graph, bytes, from, to, ..Memcpy::default() };
        let fields = "bytes = 1ull << 33, srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED, dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE";
        assert_eq!(release.read("Memcpy", "MEMCPY", fields), Activity::Memcpy(copy), "{}", release.name);

        let peer = Memcpy { from_device: Some(DeviceId(6)), to_device: Some(DeviceId(7)), ..copy };
        let fields = format!("{fields}, srcDeviceId = 6, dstDeviceId = 7");
        assert_eq!(
            release.read("MemcpyPtoP", "MEMCPY2", &fields),
            Activity::Memcpy(peer),
            "{}",
            release.name
        );

        let fill = Memset {
            start,
            duration,
            device,
            stream,
            call,
            graph,
            bytes,
            value: 77,
            memory: Memory::Managed,
            enqueued: Time(0),
        };
        let fields = "bytes = 1ull << 33, value = 77, memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED";
        assert_eq!(release.read("Memset", "MEMSET", fields), Activity::Memset(fill), "{}", release.name);
    }
}

#[gpureel_test_needs::needs(nvidia_packages)]
#[test]
fn every_call_in_the_drivers_header_has_a_class() {
    for release in releases() {
        let header = std::fs::read_to_string(release.includes[1].join("cuda.h")).unwrap();
        let declared =
            header.split("CUresult CUDAAPI ").skip(1).filter_map(|rest| Some(rest.split_once('(')?.0.trim()));
        let declared: Vec<_> = declared.filter(|name| name.starts_with("cu")).collect();
        assert!(declared.len() > 400);
        let unclassed: Vec<_> = declared.iter().filter(|name| calls::treatment(name).is_none()).collect();
        assert!(unclassed.is_empty(), "{}: {unclassed:?}", release.name);
    }
}

/// Several calls share one decoder, so each must begin with the fields of the structure that it is read as.
#[gpureel_test_needs::needs(nvidia_packages)]
#[test]
fn every_decoded_call_has_the_parameters_that_it_is_read_with() {
    for release in releases() {
        let header = release.header("generated_cuda_meta.h");
        let structures: BTreeMap<&str, Vec<&str>> = (header.split("typedef struct ").skip(1))
            .filter_map(|text| {
                let (name, body) = text.split_once("_params_st {")?;
                let fields =
                    body.split_once('}')?.0.split(';').filter_map(|field| field.rsplit([' ', '*']).next());
                Some((name, fields.filter(|field| !field.trim().is_empty()).collect()))
            })
            .collect();

        let mut source = "#include <stddef.h>\n#include <cupti.h>\n".to_owned();
        let mut compared = 0;
        for (call, fields) in &structures {
            let entry = DECODED.iter().find(|entry| entry.0 == calls::without_stream_mark(call));
            let Some(read_as) = entry.and_then(|entry| entry.1.strip_suffix("_params")) else { continue };
            assert!(structures[read_as].len() <= fields.len(), "{call} is shorter than {read_as}");
            for (ours, theirs) in structures[read_as].iter().zip(fields) {
                source += &format!(
                    "_Static_assert(offsetof({read_as}_params, {ours}) == offsetof({call}_params, {theirs})
                        && sizeof(({read_as}_params *)0)->{ours} == sizeof(({call}_params *)0)->{theirs}, \"{call}\");\n"
                );
            }
            compared += 1;
        }
        assert!(compared > 80, "{}: {compared}", release.name);
        release.run(&(source + "int main() {}"));
    }
}
