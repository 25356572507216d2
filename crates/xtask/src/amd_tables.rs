//! Writes `crates/vendors/rocm/src/hooks/tables.rs`: the name and parameters of each call to HIP and HSA.
//!
//! The prototypes come from the headers of ROCm 7.2, and a C compiler says how each parameter is passed.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result, ensure};
use gpureel_test_support::ROCM_7_2;

use crate::shell;

const PRELUDE: &str = "
    #define __HIP_PLATFORM_AMD__
    #include <stdbool.h>
    #include <stdio.h>
    #include <hip/hip_runtime_api.h>
    #include <hsa/hsa_ext_amd.h>
    #undef hipGetDeviceProperties
    #undef hipChooseDevice
    #define EXT_LAUNCH hipFunction_t f, uint32_t globalX, uint32_t globalY, uint32_t globalZ, uint32_t localX, \\
        uint32_t localY, uint32_t localZ, size_t sharedMemBytes, hipStream_t hStream, void **kernelParams, \\
        void **extra, hipEvent_t startEvent, hipEvent_t stopEvent
    hipError_t hipExtModuleLaunchKernel(EXT_LAUNCH, uint32_t flags);
    hipError_t hipHccModuleLaunchKernel(EXT_LAUNCH);
    hipError_t hipGetDeviceProperties(void *prop, int deviceId);
    hipError_t hipGetDevicePropertiesR0000(void *prop, int deviceId);
    hipError_t hipChooseDevice(int *device, const void *prop);
    hipError_t hipChooseDeviceR0000(int *device, const void *prop);
    hipError_t hipGLGetDevices(unsigned *count, int *devices, unsigned most, int list);
    hipError_t hipGraphicsGLRegisterBuffer(void *resource, unsigned buffer, unsigned flags);
    hipError_t hipGraphicsGLRegisterImage(void *resource, unsigned image, unsigned target, unsigned flags);
    void __hipRegisterManagedVar(void *module, void **pointer, void *init_value, const char *name, size_t size, unsigned align);
";

/// ROCm 5 exports these only under their C++ names.
const MANGLED: [(&str, &str); 4] = [
    ("_Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc", "hipCreateSurfaceObject"),
    ("_Z23hipDestroySurfaceObjectP13__hip_surface", "hipDestroySurfaceObject"),
    (
        "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
        "hipExtModuleLaunchKernel",
    ),
    (
        "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_",
        "hipHccModuleLaunchKernel",
    ),
];

/// The slots of HSA's table of AMD's extensions from ROCm 5.6 on, without `hsa_amd_`. No packaged header
/// has them in this order.
const AMD_SLOTS: &str = "
    coherency_get_type coherency_set_type profiling_set_profiler_enabled profiling_async_copy_enable
    profiling_get_dispatch_time profiling_get_async_copy_time profiling_convert_tick_to_system_domain
    signal_async_handler async_function signal_wait_any queue_cu_set_mask memory_pool_get_info
    agent_iterate_memory_pools memory_pool_allocate memory_pool_free memory_async_copy
    memory_async_copy_on_engine memory_copy_engine_status agent_memory_pool_get_info agents_allow_access
    memory_pool_can_migrate memory_migrate memory_lock memory_unlock memory_fill interop_map_buffer
    interop_unmap_buffer image_create pointer_info pointer_info_set_userdata ipc_memory_create
    ipc_memory_attach ipc_memory_detach signal_create ipc_signal_create ipc_signal_attach
    register_system_event_handler queue_intercept_create queue_intercept_register queue_set_priority
    memory_async_copy_rect runtime_queue_create_register memory_lock_to_pool register_deallocation_callback
    deregister_deallocation_callback signal_value_pointer svm_attributes_set svm_attributes_get
    svm_prefetch_async spm_acquire spm_release spm_set_dest_buffer queue_cu_get_mask portable_export_dmabuf
    portable_close_dmabuf vmem_address_reserve vmem_address_free vmem_handle_create vmem_handle_release
    vmem_map vmem_unmap vmem_set_access vmem_get_access vmem_export_shareable_handle
    vmem_import_shareable_handle vmem_retain_alloc_handle vmem_get_alloc_properties_from_handle
    agent_set_async_scratch_limit queue_get_info vmem_address_reserve_align enable_logging signal_wait_all
    memory_get_preferred_copy_engine portable_export_dmabuf_v2 ais_file_write ais_file_read
    counted_queue_acquire counted_queue_release memory_async_batch_copy agent_preload svm_discard_batch_async
    signal_get_event_id external_semaphore_handle_open external_semaphore_handle_close
    vmem_export_fabric_handle vmem_import_fabric_handle queue_create";

/// Each function's return type and parameters, as C.
fn prototypes(preprocessed: &str) -> BTreeMap<&str, (&str, Vec<&str>)> {
    let statements =
        preprocessed.split([';', '{', '}']).filter(|it| !it.contains("typedef") && !it.contains("static"));
    let prototype = |statement| {
        let statement: &str = statement;
        let starts =
            statement.match_indices('(').map(|(at, _)| (statement[..at].trim_end(), &statement[at + 1..]));
        starts.into_iter().find_map(|(before, after)| {
            let (returns, name) = before.rsplit_once([' ', '*', '\n'])?;
            let wanted =
                ["hip", "__hip", "hsa_"].iter().any(|it| name.starts_with(it)) && !name.ends_with("_t");
            wanted.then(|| (name, (returns.trim_end(), parameters(after))))
        })
    };
    statements.filter_map(prototype).collect()
}

/// Splits the text after an opening parenthesis at its own commas.
fn parameters(text: &str) -> Vec<&str> {
    let (mut depth, mut start, mut found) = (0, 0, Vec::new());
    for (at, character) in text.char_indices() {
        depth += i32::from(character == '(') - i32::from(character == ')');
        if depth < 0 || depth == 0 && character == ',' {
            found.push(text[start..at].trim());
            start = at + 1;
        }
        if depth < 0 {
            break;
        }
    }
    found.retain(|parameter| !["", "void"].contains(parameter));
    found
}

fn name_of(parameter: &str) -> &str {
    let declarator = parameter.split_once("(*").map_or(parameter, |(_, rest)| rest);
    let declarator = declarator.split([')', '[']).next().unwrap_or_default().trim_end();
    declarator.rsplit([' ', '*']).next().unwrap_or_default()
}

pub fn write() -> Result<()> {
    ensure!(ROCM_7_2.is_installed(), "the tables are written from the headers of ROCm 7.2");
    let folder = shell::target().join("amd-tables");
    fs::create_dir_all(&folder)?;
    let output = |program: &str, flags: &str| -> Result<String> {
        let output = shell::command(program).args(flags.split_whitespace()).current_dir(&folder).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    let cc = |source: &str, flags: &str| {
        fs::write(folder.join("a.c"), source)?;
        output("cc", &format!("-w -I../fetched/rocm-7.2/include a.c {flags}"))
    };
    let preprocessed = cc(PRELUDE, "-E -P")?;
    let prototypes = prototypes(&preprocessed);

    // The codes are those of `Arguments` in docs/format.md. A digit is the words of a structure on the stack.
    let mut source = format!(
        "{PRELUDE}
        #define SHOW(p) printf(\" %s:\", #p), show(sizeof p, __builtin_classify_type(p), _Generic(p, unsigned long: 1, unsigned long long: 1, default: 0));
        void show(int bytes, int class, int count) {{
            if (bytes > 16) printf(\"%d\", (bytes + 7) / 8);
            else putchar(bytes == 12 ? 'd' : class == 8 ? 'f' : count ? 'u' : bytes == 8 ? 'x' : bytes < 8 ? 'i' : '?');
        }}
        int main() {{"
    );
    for (name, (_, parameters)) in &prototypes {
        write!(source, "\nprintf(\"\\n{name}\");")?;
        for parameter in parameters {
            let name = name_of(parameter);
            let declared = if parameter.contains(['*', '[']) {
                format!("void *{name}")
            } else {
                (*parameter).to_owned()
            };
            // A parameter with no name is a type alone.
            let (declared, name) = if name.is_empty() || name == *parameter {
                (format!("{declared} unnamed"), "unnamed")
            } else {
                (declared, name)
            };
            write!(source, "{{ {declared}; SHOW({name}) }}")?;
        }
    }
    cc(&(source + "}"), "-o a.out")?;
    let shown = output(&folder.join("a.out").to_string_lossy(), "")?;
    let signatures: BTreeMap<_, _> =
        shown.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();

    let trace_header = fs::read_to_string("/usr/include/hsa/hsa_api_trace.h")?;
    let core = trace_header
        .split_once("struct CoreApiTable {")
        .and_then(|(_, rest)| rest.split_once("};"))
        .context("no core table")?
        .0;
    let core = Vec::from_iter(
        core.split(';')
            .filter_map(|field| field.rsplit([' ', '\n', '*']).next()?.strip_suffix("_fn"))
            .map(String::from),
    );
    let amd = Vec::from_iter(AMD_SLOTS.split_whitespace().map(|name| format!("hsa_amd_{name}")));
    let hip = Vec::from_iter(
        prototypes
            .keys()
            .filter(|name| name.starts_with("hip") || name.ends_with("RegisterManagedVar"))
            .map(|&name| (name, name))
            .chain(MANGLED),
    );

    let mut text =
        "// @generated by `cargo xtask bindings`. Do not edit.\n\nuse super::sites::Site;\n\n".to_owned();
    let (core_start, amd_start, end) =
        (hip.len(), hip.len() + core.len(), hip.len() + core.len() + amd.len());
    for (name, range) in
        [("HIP", 0..core_start), ("HSA_CORE", core_start..amd_start), ("HSA_AMD", amd_start..end)]
    {
        writeln!(text, "pub const {name}: std::ops::Range<usize> = {range:?};")?;
    }
    writeln!(text, "\n#[rustfmt::skip]\npub static SITES: [Site; {end}] = [")?;
    for (symbol, name) in
        hip.iter().copied().chain(core.iter().chain(&amd).map(|name| (name.as_str(), name.as_str())))
    {
        let returns_status = prototypes
            .get(name)
            .is_none_or(|it| it.0.ends_with("hipError_t") || it.0.ends_with("hsa_status_t"));
        writeln!(
            text,
            "    Site::new(c{symbol:?}, {name:?}, {:?}, {returns_status}),",
            signatures.get(name).unwrap_or(&"")
        )?;
    }
    text += "];\n\n/// Gives a macro the place in the table and the symbol of each of HIP's functions.\n";
    text += "#[macro_export]\n#[rustfmt::skip]\nmacro_rules! with_hip_symbols {\n    ($take:ident) => { $take! {\n";
    for (place, (symbol, _)) in hip.iter().enumerate() {
        writeln!(text, "        {place} {symbol}")?;
    }
    text += "    } };\n}\n";
    Ok(fs::write(shell::root().join("crates/vendors/rocm/src/hooks/tables.rs"), text)?)
}
