//! What the simulator says to the user.

use std::fmt::Arguments;
use std::io::{self, Write};

pub fn say(message: Arguments) {
    // In one write, so that the program's own output cannot come between the parts.
    let _ = io::stderr().write_all(format!("gpureel: simulated GPU: {message}\n").as_bytes());
}

/// Stops the run, as ROCm does when a GPU cannot go on. To carry on would be to give wrong results.
pub fn fatal(message: Arguments) -> ! {
    say(message);
    std::process::abort()
}
