//! Orders from a program that records itself. It gives those other than ranges one at a time.

use std::env;

use gpureel_capture::Vendor;
use gpureel_format::Text;
use gpureel_format::fact::Mode;
use gpureel_ring::control::{Denial, Entry, MarkedTensor, Reply, Request};
use gpureel_ring::handover::SOCKET_VARIABLE;
use gpureel_session::{Edge, Session, environment};

/// Every vendor that gpureel can record.
static VENDORS: [&dyn Vendor; 2] = [&crate::amd::AMD, &gpureel_cuda::Nvidia];

const FAILED: &str = "recording has failed in this process, as was said at the time, and cannot start again";

const OTHER_RELEASE: &str = "gpureel's preloaded library is from another release";

const _: Entry = gpureel_hooks_obey;

/// # Safety
/// `text` points at `bytes` bytes, and `reply` at room for a reply.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpureel_hooks_obey(request: u32, text: *const u8, bytes: usize, reply: *mut Reply) {
    // SAFETY: the program's side of gpureel passes a slice that lasts for this call.
    let text = unsafe { std::slice::from_raw_parts(text, bytes) };
    let outcome = std::panic::catch_unwind(|| obey(request, text)).unwrap_or_else(|_| Err(FAILED.into()));
    // SAFETY: it also passes room for one reply, which it reads only afterwards.
    unsafe { reply.write(outcome.map(|()| gpureel_session::origin()).into()) };
}

fn obey(request: u32, text: &[u8]) -> Result<(), Denial> {
    let request = Request::numbered(request).ok_or(OTHER_RELEASE)?;
    match request {
        Request::PrepareTrace | Request::PrepareCapture => become_resident()?,
        Request::Push | Request::Mark | Request::MarkTensor => {
            _ = gpureel_session::session().or_else(gpureel_session::attach)
        }
        _ => {}
    }
    let marked = || MarkedTensor::from_text(text).ok_or(OTHER_RELEASE);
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
            Request::MarkTensor => session.mark_tensor(&marked()?),
            Request::UnmarkTensor => {
                let address = marked()?.address;
                session.unmark_tensors(address..address.saturating_add(1));
            }
        }
        if matches!(request, Request::PrepareCapture | Request::Start | Request::Stop) {
            gpureel_pytorch::follow();
        }
        Ok(())
    });
    outcome.unwrap_or_else(|| Err(FAILED.into()))
}

pub fn has_simulated_gpu() -> bool {
    VENDORS.iter().any(|vendor| vendor.is_simulated())
}

/// The vendors that this process may use: those with a simulated GPU if there are any, and otherwise all.
fn usable_vendors() -> impl Iterator<Item = &'static dyn Vendor> {
    let any_is_simulated = has_simulated_gpu();
    VENDORS.into_iter().filter(move |vendor| vendor.is_simulated() || !any_is_simulated)
}

/// Gives the process a session that lasts between recordings, and tells the vendors' libraries where to find us.
fn become_resident() -> Result<(), Denial> {
    let library = gpureel_session::allow_standalone().ok_or("gpureel's library cannot find itself")?;
    gpureel_session::reside(environment::names_library("LD_PRELOAD", library))?;
    // The vendors look for their tools nowhere but in the environment. With this, a child that inherits it is not recorded.
    if env::var_os(SOCKET_VARIABLE).is_none() {
        environment::set(SOCKET_VARIABLE, "");
    }
    for vendor in VENDORS {
        vendor.announce(library);
    }
    Ok(())
}

fn prepare(session: &'static Session, mode: Mode) -> Result<(), Denial> {
    let is_new_to_captures = mode == Mode::Capture && session.mode() != Mode::Capture;
    if is_new_to_captures && usable_vendors().any(|vendor| vendor.has_started()) {
        return Err(Denial::TooLate(
            "a capture has to know of every allocation and module, and the GPU is already in use".into(),
        ));
    }
    for vendor in usable_vendors() {
        vendor.prepare().map_err(|why| Denial::TooLate(why.into()))?;
    }
    if mode == Mode::Capture {
        session.prepare_for_captures();
        attach(session)?;
    }
    Ok(())
}

/// Has each vendor's hooks follow the program, unless one's already do.
fn attach(session: &'static Session) -> Result<(), Denial> {
    if usable_vendors().any(|vendor| vendor.is_following(session)) {
        return Ok(());
    }
    for (index, vendor) in usable_vendors().enumerate() {
        let Err(why) = vendor.attach(session) else { continue };
        // On a machine with several vendors' drivers, trouble with one matters only to a program that uses it.
        let has_other =
            usable_vendors().enumerate().any(|(other, vendor)| other != index && vendor.is_present());
        if !has_other || vendor.has_started() {
            return Err(why.into());
        }
    }
    Ok(())
}

fn cross(session: &Session, edge: Edge) -> Result<(), Denial> {
    match VENDORS.iter().find_map(|vendor| vendor.cross(edge)) {
        Some(crossed) => crossed.map_err(|obstacle| obstacle.0.into()),
        None => {
            // No call has been seen, and ids count from 1.
            session.cross(edge, 1);
            Ok(())
        }
    }
}

fn drain() {
    for vendor in VENDORS {
        vendor.drain();
    }
}

fn start(session: &'static Session, socket: &[u8]) -> Result<(), Denial> {
    attach(session)?;
    let started = session.link(socket).map_err(Denial::from).and_then(|()| cross(session, Edge::Start));
    started.inspect_err(|_| session.unlink(drain))
}

fn stop(session: &Session) {
    session.cut_ranges();
    // Only a start can be refused.
    let _ = cross(session, Edge::Stop);
    session.unlink(drain);
}
