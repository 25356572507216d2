//! The driver's devices, memory, queues and clocks.

use std::collections::BTreeSet;
use std::fs;

use gpureel_test_needs::needs;

use crate::harness::{Gpu, Run, gpureel};

/// Runs functions of `programs/hip.hip`, each as a test of its own.
macro_rules! hip_passes {
    ($($test:ident: $case:literal on $gpus:expr;)*) => {$(
        #[test]
        fn $test() {
            $gpus.for_each(|gpu| drop(gpu.hip($case).passes()));
        }
    )*};
}

hip_passes! {
    kernels_reach_registered_host_memory: "registered" on Gpu::of_each_stack();
    device_memory_runs_out_and_comes_back: "exhaustion" on Gpu::of_each_stack();
    one_allocation_can_be_mapped_twice: "virtual_memory" on Gpu::all().filter(|gpu| gpu.has_rocm_6());
    events_time_a_kernel: "timing" on Gpu::all();
    a_queue_goes_round_its_ring: "wraps" on Gpu::of_each_stack();
    idle_queues_cost_little_and_wake_again: "idle" on Gpu::of_each_stack();
    kernels_ignore_the_programs_floating_point_modes: "flush_to_zero" on Gpu::of_each_stack();
}

#[needs(rocm)]
#[test]
fn hip_sees_the_machine_that_was_asked_for() {
    for gpu in Gpu::all() {
        let machine = format!("3 of {}:sramecc+:xnack-, Simulated AMD GPU, 16 GiB\nok\n", gpu.architecture);
        gpu.times(3).hip("describe").prints(&machine);
    }
}

#[needs(rocm)]
#[test]
fn eight_devices_copy_to_each_other_and_share_memory() {
    for gpu in Gpu::all() {
        let run = gpu.times(8).hip("peers").passes();
        let busy = BTreeSet::from_iter(run.logged("dispatch").iter().map(|line| line["device"]));
        assert!(busy.is_superset(&["1", "2", "3", "4", "5", "6", "7"].into()), "{busy:?} from {run}");
    }
}

#[needs(rocm)]
#[test]
fn the_copy_engine_copies_rectangles() {
    for gpu in Gpu::all() {
        let run = gpu.hip("rectangles").passes();
        assert!(
            run.logged("sdma_copy").iter().any(|line| line["bytes"] == "8320" && line["rows"] == "40"),
            "{run}"
        );
    }
}

#[needs(rocm)]
#[test]
fn children_of_fork_neither_share_nor_disturb_the_gpu() {
    for gpu in Gpu::all() {
        let run = gpu.hip("forks").passes();
        assert_eq!(
            BTreeSet::from_iter(run.logged("dispatch").iter().map(|line| line["pid"])).len(),
            2,
            "{run}"
        );
    }
}

#[needs(rocm)]
#[test]
fn barriers_hold_until_their_conditions_do() {
    for gpu in Gpu::of_each_stack() {
        let run = gpu.hsa("barriers").passes();
        assert_eq!(
            Vec::from_iter(run.logged("barrier").iter().map(|line| line["type"])),
            ["or", "and", "value"]
        );
    }
}

#[needs(rocm)]
#[test]
fn timestamps_agree_with_the_hosts_clock() {
    for gpu in Gpu::of_each_stack() {
        let run = gpu.hsa("timestamps").passes();
        assert_eq!(Vec::from_iter(run.logged("sdma_copy").iter().map(|line| line["bytes"])), ["1048576"]);
    }
}

#[needs(rocm)]
#[test]
fn the_runtime_can_stop_and_start_again() {
    // From ROCm 6.4 it cannot, on a GPU that has no support for a debugger.
    for gpu in Gpu::of_each_stack().filter(|gpu| gpu.stack.name.as_str() < "6.4") {
        let run = gpu.hsa("restarts").passes();
        let calls = |name| run.logged("ioctl").iter().filter(|line| line["name"] == name).count();
        assert!(calls("AMDKFD_IOC_CREATE_QUEUE") >= 3, "{run}");
        assert_eq!(calls("AMDKFD_IOC_CREATE_QUEUE"), calls("AMDKFD_IOC_DESTROY_QUEUE"), "{run}");
    }
}

#[needs(rocm)]
#[test]
fn only_a_processs_own_kfd_answers() {
    for gpu in Gpu::of_each_stack() {
        drop(gpu.hsa("descriptors").passes());
    }
}

#[needs(rocm)]
#[test]
fn the_topology_answers_the_calls_that_rccl_makes() {
    drop(Gpu::of_each_stack().next().unwrap().hsa("topology").passes());
}

#[needs(rocm)]
#[test]
fn the_log_has_each_launch_once() {
    for gpu in Gpu::of_each_stack() {
        let run = gpu.example("stream");
        let mut launches = run.logged("dispatch");
        launches.retain(|line| line["grid"] == "32768,1,1" && line["workgroup"] == "256,1,1");
        let kernels = BTreeSet::from_iter(launches.iter().map(|line| line["kernel_object"]));
        assert_eq!((launches.len(), kernels.len()), (20, 4), "{run}");
    }
}

#[needs(rocm)]
#[test]
fn the_dump_holds_the_code_that_was_compiled() {
    for gpu in Gpu::of_each_stack() {
        let folder = tempfile::tempdir().unwrap();
        let program = gpu.stack.example("vector_add", "gfx90a");
        let run = Run::of(gpureel("run --sim").arg(&program).env("GPUREEL_SIM_DUMP", folder.path()));
        let compiled = fs::read(program).unwrap();
        let mut dumped =
            folder.path().read_dir().unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
        assert!(
            dumped.any(|code| code.len() > 64 && compiled.windows(code.len()).any(|bytes| bytes == code)),
            "{run}"
        );
    }
}
