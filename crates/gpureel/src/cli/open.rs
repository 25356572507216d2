//! `gpureel open`: serves the viewer.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use gpureel_viewer::Server;

use super::CALLER;
use super::flags::ViewerFlags;
use super::terminal::say;
use crate::api::viewer;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: ViewerFlags,
    /// The port of 127.0.0.1 to listen on [default: any that is free]
    #[arg(short, long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

/// This machine, as `ssh` would be told of it.
fn destination() -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    std::env::var("USER").map_or(host.clone(), |user| format!("{user}@{host}"))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // A port that is taken is known before a large file has been read.
    let server = Server::bind(args.port)
        .with_context(|| format!("cannot listen on port {}; leave --port out for a free one", args.port))?;
    let document = viewer::document(&args.inputs.inputs()?, &CALLER)?;
    let port = server.port();
    writeln!(io::stdout(), "{}", server.address())?;
    say("open that address in a browser, and press Ctrl-C here when you have finished");
    say(format_args!(
        "from another machine, first run there: ssh -N -L {port}:127.0.0.1:{port} {}",
        destination()
    ));
    server.serve(&document)
}
