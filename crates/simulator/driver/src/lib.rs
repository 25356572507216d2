//! A simulated AMD kernel driver (the KFD), preloaded under the real ROCm libraries.
//!
//! Internal to gpureel, which embeds it. `docs/simulator.md` is its manual.
//!
//! ROCm reaches the kernel in four ways, and [`interpose`] stands in each:
//!
//! | ROCm | Here |
//! |---|---|
//! | reads the topology in sysfs | [`topology`] writes each file as it is asked for |
//! | calls `ioctl` on `/dev/kfd` | [`kfd`] answers from the process's [`driver`] |
//! | calls libdrm on a render node | the same driver answers |
//! | calls `mmap` on either node | nothing: both are one real file, which is all of the GPUs' [`memory`] |
//!
//! After that, work arrives through memory alone. Each [`queue`] has a thread, which plays the engine that
//! would read its ring, and reaches memory only through its device's page table. Every address is one that
//! ROCm chose.
//!
//! A process that never opens those files has a few symbols looked up, and nothing more.

mod clock;
mod driver;
mod dump;
mod events;
mod interpose;
mod kfd;
mod log;
mod machine;
mod memory;
mod node;
mod queue;
mod report;
mod thread;
mod topology;
mod watch;

/// Its presence tells gpureel's recording library that the GPUs are simulated. It gives their number.
#[unsafe(no_mangle)]
extern "C" fn gpureel_simulated_gpu() -> u32 {
    machine::get().devices().count() as u32
}
