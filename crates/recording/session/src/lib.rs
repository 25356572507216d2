//! The side of recording that runs inside the program, and knows no vendor.
//!
//! Internal to gpureel. A vendor's hooks [`attach`] once, run each callback under [`hook`], and hand
//! what they see to the [`Session`], which pushes it into memory that the recorder process drains.
//!
//! This code is a guest. It never writes a file, keeps a descriptor, handles a signal or lets a panic
//! out. After a thread's first call, [`Session::call`] and a small [`Session::op`] take no lock,
//! allocate nothing and make no system call while the thread's ring has room, and its stack, if that is
//! wanted, is one that it has had before. When anything goes wrong, recording stops, the user is told once, and
//! the program runs on.
//!
//! ```
//! use gpureel_format::event::{Call, Role};
//!
//! gpureel_session::attach();
//! let start = gpureel_session::now();
//! gpureel_session::hook(|session| {
//!     let (name, duration) = (session.intern(b"synchronize"), gpureel_session::now().since(start));
//!     session.call(Call { start, duration, name, role: Role::Wait, ..Call::default() });
//! });
//! ```

mod attachment;
mod clock;
pub mod environment;
mod flush;
mod guard;
mod handles;
mod held_orders;
pub mod linkage;
mod live;
mod outlet;
mod ranges;
mod resident;
mod session;
mod stacks;
mod standalone;
mod tensors;
mod thread;
mod window;

pub use attachment::{attach, session};
pub use clock::{now, origin, roughly_now};
pub use flush::{Flush, after_failed_exec, before_abrupt_end};
pub use guard::{hook, shield};
pub use handles::Handles;
pub use held_orders::HeldOrder;
pub use live::Contents;
pub use outlet::{lock, say};
pub use ranges::OpenRange;
pub use resident::reside;
pub use session::Session;
pub use stacks::{NamedFrame, Python, PythonFrame};
pub use standalone::{allow_standalone, stands_in_for, wait_for_converter};
pub use tensors::{Layout, Maker, NewTensor, Totals};
pub use thread::calls_so_far;
pub use window::Edge;
