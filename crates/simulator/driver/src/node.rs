//! The descriptors that the driver hands out.
//!
//! Each is a separate opening of the one file that holds the GPUs' memory, so the kernel itself serves
//! `mmap`, `dup` and `close`. Nothing reads or writes through them, which leaves the file position free to
//! say what a descriptor stands for. So there is no table of descriptors that could go stale.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, SeekFrom, fstat, open, seek, tell};
use rustix::io::{Errno, Result};

use crate::machine::{self, Device, MOST_DEVICES};
use crate::memory::Handle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    /// `/dev/kfd`.
    Kfd,
    /// A GPU's file in `/dev/dri`.
    Render(Device),
    /// An exported buffer.
    DmaBuf(Handle),
}

const FIRST_RENDER: u64 = 1;
const FIRST_DMABUF: u64 = FIRST_RENDER + MOST_DEVICES as u64;

impl Node {
    /// The node that has this path.
    pub fn at(path: &str) -> Option<Node> {
        if path == "/dev/kfd" {
            return Some(Node::Kfd);
        }
        Node::render(path.strip_prefix("/dev/dri/renderD")?.parse().ok()?)
    }

    pub fn render(minor: u32) -> Option<Node> {
        machine::get().devices().find(|device| device.render_minor() == minor).map(Node::Render)
    }

    fn position(self) -> u64 {
        match self {
            Node::Kfd => 0,
            Node::Render(device) => FIRST_RENDER + device.index() as u64,
            Node::DmaBuf(handle) => FIRST_DMABUF + handle.0,
        }
    }

    fn from_position(position: u64) -> Option<Node> {
        match position {
            0 => Some(Node::Kfd),
            FIRST_RENDER..FIRST_DMABUF => {
                machine::get().devices().nth((position - FIRST_RENDER) as usize).map(Node::Render)
            }
            _ => Some(Node::DmaBuf(Handle(position - FIRST_DMABUF))),
        }
    }
}

/// Makes nodes, and knows them again.
pub struct Nodes {
    file: OwnedFd,
    identity: (u64, u64),
}

impl Nodes {
    pub fn new(file: OwnedFd) -> Result<Nodes> {
        let status = fstat(&file)?;
        Ok(Nodes { file, identity: (status.st_dev, status.st_ino) })
    }

    /// No node outlives an `exec`, since no driver does.
    pub fn open(&self, node: Node) -> Result<OwnedFd> {
        // The program may have closed our descriptor, and opened something of its own in its place.
        if !self.is_ours(self.file.as_fd()) {
            return Err(Errno::NODEV);
        }
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let file = open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
        seek(&file, SeekFrom::Start(node.position()))?;
        Ok(file)
    }

    pub fn identify(&self, file: BorrowedFd) -> Option<Node> {
        self.is_ours(file).then(|| Node::from_position(tell(file).ok()?))?
    }

    fn is_ours(&self, file: BorrowedFd) -> bool {
        fstat(file).is_ok_and(|status| (status.st_dev, status.st_ino) == self.identity)
    }
}
