//! Telling the KFD's ioctls from all others.

use std::ffi::{c_int, c_ulong, c_void};

use rustix::io::Errno;

use super::next::interpose;
use super::{guarded, node_of, or_errno};
use crate::driver::Driver;
use crate::kfd;
use crate::node::Node;

interpose! {
    c"libc.so.6";

    early [ioctl](descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
        let is_kfd = |driver: &&Driver| kfd::has_our_letter(request) && node_of(driver, descriptor) == Some(Node::Kfd);
        Driver::latest().filter(is_kfd).map(|driver| {
            let result = match driver.is_inherited() {
                // The kernel says the same, and from it ROCm learns that there has been a fork.
                true => Err(Errno::BADF),
                // SAFETY: this is a request of the KFD's on its node, so the argument is laid out as the kernel requires.
                false => guarded(|| unsafe { kfd::ioctl(driver, request, argument) }),
            };
            or_errno(result.map(|()| 0), -1)
        })
    } else or_errno(Err(Errno::NOSYS), -1);
}
