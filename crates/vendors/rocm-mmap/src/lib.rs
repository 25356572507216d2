//! Makes ROCm allocate device memory at a recorded address.
//!
//! Internal to gpureel, which preloads it into a replay's worker and nowhere else. HIP has no way to ask for
//! an address before ROCm 6. But every release gets its addresses in one way: it maps a little more than it
//! needs with `PROT_NONE`, takes the first aligned address after a guard page, and unmaps the rest. The worker
//! has already reserved the recorded range, so this library answers that `mmap` with the page before the range,
//! and ignores the trimming, which would unmap the range's neighbours.

mod queue_errors;

use std::cell::Cell;
use std::ffi::{c_int, c_void};

const PAGE_BYTES: usize = 4096;
/// The most that the runtime adds for alignment and guards.
const MOST_PADDING: usize = 8 << 20;

thread_local! {
    /// The address and length that this thread's next allocation is to have.
    static WANTED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    /// The range that the runtime believes it has mapped.
    static GIVEN: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Steers this thread's next allocation of `bytes`, or with 0 stops steering.
#[unsafe(no_mangle)]
extern "C" fn gpureel_steer(address: usize, bytes: usize) {
    WANTED.set((address, bytes));
    GIVEN.set((0, 0));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    hint: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    let (address, bytes) = WANTED.get();
    if bytes > 0
        && hint.is_null()
        && protection == libc::PROT_NONE
        && (bytes..bytes + MOST_PADDING).contains(&len)
    {
        let start = address - PAGE_BYTES;
        WANTED.set((0, 0));
        GIVEN.set((start, start + len));
        return start as *mut c_void;
    }
    let [protection, flags, file] = [protection, flags, file].map(i64::from);
    // SAFETY: these are the caller's own arguments.
    unsafe { libc::syscall(libc::SYS_mmap, hint, len, protection, flags, file, offset) as *mut c_void }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    hint: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: these are the caller's own arguments.
    unsafe { mmap(hint, len, protection, flags, file, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: *mut c_void, len: usize) -> c_int {
    let (start, end) = GIVEN.get();
    let trims = address as usize == start || (address as usize).wrapping_add(len) == end;
    // SAFETY: these are the caller's own arguments.
    if end != 0 && trims { 0 } else { unsafe { libc::syscall(libc::SYS_munmap, address, len) as c_int } }
}
