//! One launch of a kernel.

/// What an AQL kernel dispatch packet asks for, and where the packet came from. Addresses are the GPU's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dispatch {
    /// The address of the kernel's descriptor.
    pub kernel_object: u64,
    /// The address of its arguments.
    pub kernarg: u64,
    /// The address of the packet, from which a kernel may read its own sizes.
    pub packet: u64,
    /// The address of the queue's `amd_queue_t`.
    pub queue: u64,
    /// The packet's index in its queue.
    pub id: u64,
    /// The size of the grid in work-items, which need not be a multiple of the workgroup's.
    pub grid: [u32; 3],
    /// The size of a workgroup in work-items.
    pub workgroup: [u16; 3],
    /// Bytes of LDS for each workgroup, static and dynamic together.
    pub group_segment_bytes: u32,
    /// Bytes of scratch for each work-item. A stack may outgrow them.
    pub private_segment_bytes: u32,
}
