//! Orders from a program that records itself. It gives those other than ranges one at a time.

use std::env;

use gpureel_cuda::resident as nvidia;
use gpureel_format::Text;
use gpureel_format::fact::Mode;
use gpureel_ring::control::{Denial, Entry, Reply, Request};
use gpureel_ring::handover::SOCKET_VARIABLE;
use gpureel_rocm::hooks::resident as amd;
use gpureel_session::{Edge, Session, environment};

const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";
const FAILED: &str = "recording has failed in this process, as was said at the time, and cannot start again";

const _: Entry = gpureel_hooks_obey;

/// # Safety
/// `text` points at `bytes` bytes, and `reply` at room for a reply.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpureel_hooks_obey(request: u32, text: *const u8, bytes: usize, reply: *mut Reply) {
    // SAFETY: as the caller promises.
    let text = unsafe { std::slice::from_raw_parts(text, bytes) };
    let outcome = std::panic::catch_unwind(|| obey(request, text)).unwrap_or_else(|_| Err(FAILED.into()));
    // SAFETY: as the caller promises.
    unsafe { reply.write(outcome.map(|()| gpureel_session::origin()).into()) };
}

fn obey(request: u32, text: &[u8]) -> Result<(), Denial> {
    let request = Request::numbered(request).ok_or("gpureel's preloaded library is from another release")?;
    match request {
        Request::PrepareTrace | Request::PrepareCapture => reside()?,
        Request::Push | Request::Mark => _ = gpureel_session::session().or_else(gpureel_session::attach),
        _ => {}
    }
    let outcome = gpureel_session::shield(|session| {
        match request {
            Request::Push => _ = session.push_range(Text::NONE, text),
            Request::Pop => _ = session.pop_range(Text::NONE),
            Request::Mark => session.mark(Text::NONE, text),
            Request::PrepareTrace => prepare(session, Mode::Trace)?,
            Request::PrepareCapture => prepare(session, Mode::Capture)?,
            Request::Start => start(session, text)?,
            Request::Stop => stop(session),
            Request::Release => session.release(),
        }
        Ok(())
    });
    outcome.unwrap_or_else(|| Err(FAILED.into()))
}

fn has_amd() -> bool {
    amd::is_simulated() || gpureel_rocm::has_driver()
}

fn reside() -> Result<(), Denial> {
    let library = gpureel_session::allow_standalone().ok_or("gpureel's library cannot find itself")?;
    gpureel_session::reside(crate::amd::is_named_in("LD_PRELOAD", library))?;
    // The vendors look for their tools nowhere but in the environment. With this, a child that inherits it is not recorded.
    if env::var_os(SOCKET_VARIABLE).is_none() {
        environment::set(SOCKET_VARIABLE, "");
    }
    if env::var_os(NVTX_INJECTION).is_none() {
        environment::set(NVTX_INJECTION, library);
    }
    if has_amd() && !amd::has_started() {
        crate::amd::become_tool(library);
    }
    Ok(())
}

fn prepare(session: &'static Session, mode: Mode) -> Result<(), Denial> {
    let is_new_to_captures = mode == Mode::Capture && session.mode() != Mode::Capture;
    if is_new_to_captures && (amd::has_started() || !amd::is_simulated() && nvidia::has_started()) {
        return Err(Denial::TooLate(
            "a capture has to know of every allocation and module, and the GPU is already in use".into(),
        ));
    }
    if amd::has_started() && !amd::is_following() {
        return Err(Denial::TooLate(
            "ROCm takes on a tracer only as it starts, and the GPU is already in use".into(),
        ));
    }
    if has_amd() {
        crate::amd::rebind();
    }
    if mode == Mode::Capture {
        session.prepare_for_captures();
        attach(session)?;
    }
    Ok(())
}

/// On a machine with both vendors' drivers, trouble with NVIDIA's matters only to a program that uses it.
fn attach(session: &'static Session) -> Result<(), Denial> {
    if amd::is_simulated() || amd::is_following() {
        return Ok(());
    }
    Ok(nvidia::attach(session)
        .or_else(|why| if has_amd() && !nvidia::has_started() { Ok(()) } else { Err(why) })?)
}

fn cross(session: &Session, edge: Edge) -> Result<(), Denial> {
    match amd::cross(edge).or_else(|| nvidia::cross(edge)) {
        Some(crossed) => crossed.map_err(|obstacle| obstacle.0.into()),
        None => {
            // No call has been seen, and ids count from 1.
            session.cross(edge, 1);
            Ok(())
        }
    }
}

fn start(session: &'static Session, socket: &[u8]) -> Result<(), Denial> {
    attach(session)?;
    let started = session.link(socket).map_err(Denial::from).and_then(|()| cross(session, Edge::Start));
    started.inspect_err(|_| session.unlink(nvidia::drain))
}

fn stop(session: &Session) {
    session.cut_ranges();
    // Only a start can be refused.
    let _ = cross(session, Edge::Stop);
    session.unlink(|| {
        amd::drain();
        nvidia::drain();
    });
}
