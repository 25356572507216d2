//! How a guest gets its region: it connects to a socket, and the recorder sends one descriptor.
//!
//! The socket is abstract, so no file is left behind. That also leaves it without permissions, so each
//! side checks that the other is the same user.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Instant;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};

use crate::PATIENCE;

/// The environment variable that names the recorder's socket.
pub const SOCKET_VARIABLE: &str = "GPUREEL_RECORDER";
/// If this is not empty, a process is recorded from when it imports PyTorch, and need not use a GPU.
pub const CPU_VARIABLE: &str = "GPUREEL_CPU";
/// The kernels whose results an exact capture stores whatever their code: a pattern on each line.
pub const EXACT_KERNELS_VARIABLE: &str = "GPUREEL_EXACT_KERNELS";

/// Opens the recorder's socket.
pub fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// The pid at the other end, if it is this user's.
pub fn peer(stream: &UnixStream) -> io::Result<u32> {
    let peer = rustix::net::sockopt::socket_peercred(stream)?;
    if peer.uid != rustix::process::geteuid() {
        return Err(io::Error::other("the recorder belongs to another user"));
    }
    Ok(peer.pid.as_raw_nonzero().get() as u32)
}

/// Sends a region's descriptor to a guest.
pub fn send(stream: &UnixStream, memfd: &OwnedFd) -> io::Result<()> {
    let descriptors = [memfd.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    retry_on_intr(|| rustix::net::sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// Asks the recorder for a region's descriptor.
pub fn request(name: &[u8]) -> io::Result<OwnedFd> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    peer(&stream)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let asked = Instant::now();
    loop {
        let flags = RecvFlags::CMSG_CLOEXEC;
        match rustix::net::recvmsg(&stream, &mut [IoSliceMut::new(&mut [0])], &mut control, flags) {
            Ok(_) => break,
            // Each signal starts the socket's timeout again, and a program may have a fast timer.
            Err(Errno::INTR) if asked.elapsed() < PATIENCE => {}
            Err(Errno::INTR | Errno::AGAIN) => return Err(io::Error::other("it does not answer")),
            Err(error) => return Err(error.into()),
        }
    }
    let memfd = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    memfd.ok_or_else(|| io::Error::other("it sent no shared memory"))
}
