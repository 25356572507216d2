//! This binary as a recorded program. A test names a function, and a second copy of the binary runs it
//! in place of the test harness.

use std::ffi::OsString;
use std::io::BufRead;
use std::sync::Mutex;

use gpureel_format::event::{Call, Kernel, Role};
use gpureel_session::{Session, now};

const MARK: &str = "--guest";

/// A program. Its process has attached already.
pub type Guest = fn(&'static Session);

/// The command that runs `guest`, which it names by its distance from a known function.
pub fn command(guest: Guest) -> [OsString; 3] {
    let distance = (guest as usize).wrapping_sub(run_if_guest as *const () as usize);
    [std::env::current_exe().unwrap().into(), MARK.into(), distance.to_string().into()]
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = run_if_guest;

extern "C" fn run_if_guest() {
    let arguments: Vec<_> = std::env::args().collect();
    if arguments.get(1).is_some_and(|argument| argument == MARK) {
        let address = (run_if_guest as *const () as usize).wrapping_add(arguments[2].parse().unwrap());
        // SAFETY: `command` took the distance from a `Guest` in this same binary.
        let guest = unsafe { std::mem::transmute::<usize, Guest>(address) };
        guest(attach());
        std::process::exit(0);
    }
}

/// Kernels that have run and are not delivered until a flush.
static HELD: Mutex<Vec<Kernel>> = Mutex::new(Vec::new());

pub fn attach() -> &'static Session {
    gpureel_session::attach().expect("the guest is not being recorded")
}

/// Has held kernels delivered at each flush.
pub fn flush_kernels(session: &'static Session) {
    session.flush_with(std::time::Duration::from_millis(500), |session, _| {
        HELD.lock().unwrap().drain(..).for_each(|kernel| session.device_event(kernel))
    });
}

/// Records a launch call, and gives the kernel that it would cause.
pub fn launch_call(session: &Session) -> Kernel {
    let launch = session.next_launches(1);
    let id = launch + 1000;
    let start = now();
    session.call(Call { start, id, role: Role::Launch, launch, launches: 1, ..Call::default() });
    Kernel { start, call: id, ..Kernel::default() }
}

/// Records launches whose kernels come at the next flush.
pub fn launch(session: &'static Session, count: u64) {
    flush_kernels(session);
    for _ in 0..count {
        let kernel = launch_call(session);
        HELD.lock().unwrap().push(kernel);
    }
}

/// Records calls that issue no device work.
pub fn poll(session: &Session, count: u64) {
    for _ in 0..count {
        session.call(Call { start: now(), role: Role::Poll, ..Call::default() });
    }
}

/// Says "ready" to the test, and waits for its answer.
pub fn pause() {
    println!("ready");
    std::io::stdin().lock().read_line(&mut String::new()).unwrap();
}

pub fn raise(signal: libc::c_int) {
    // SAFETY: it takes an integer.
    unsafe { libc::raise(signal) };
}

/// Runs `child` in a fork child that then ends by `_exit`, and waits for it to end well.
pub fn fork(child: impl FnOnce()) {
    // SAFETY: the child uses the allocator, which the C library keeps usable, and the probe.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            child();
            libc::_exit(0);
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(pid, &mut status, 0), status), (pid, 0));
    }
}
