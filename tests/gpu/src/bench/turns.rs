//! Processes that run side by side, and take turns on the GPU.
//!
//! Each finds a socket named in `TURNS`, and connects once it has warmed up. For each line with a count it runs so many
//! launches or steps, and answers with the seconds that they took. When the socket closes it goes on to its end.
//!
//! A virtual machine's cores differ in speed by more than tracers do, and a thread tends to stay on its core. So in each
//! turn the launching threads of all are put on the same one.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

use crate::rig::{Ran, Rig};

/// How many turns each process takes.
pub const TURNS: u64 = 16;

/// What one process did.
pub struct Entrant {
    /// Its own folder.
    pub rig: Rig,
    pub ran: Ran,
    /// Of all its turns.
    pub seconds: f64,
    pub gone: SystemTime,
}

type Running<'s> = ScopedJoinHandle<'s, Result<(Ran, SystemTime)>>;

/// Has `run` start each of `count` processes, and gives them turns of `size`. If they are to `end_apart`, each is gone
/// before the next goes on.
pub fn round(
    rig: &Rig,
    (count, size, end_apart): (usize, u64, bool),
    run: impl Fn(usize, &Rig) -> Result<Ran> + Sync,
) -> Result<Vec<Entrant>> {
    let (sockets, run) = (tempfile::tempdir()?, &run);
    let allowed = sched_getaffinity(None)?;
    let cores = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&it| allowed.is_set(it)));
    thread::scope(|scope| {
        let mut started = Vec::new();
        for index in 0..count {
            let path = sockets.path().join(index.to_string());
            let (listener, rig) = (UnixListener::bind(&path)?, rig.within(&index.to_string())?);
            let own = rig.with("TURNS", path);
            let running = scope.spawn(move || Ok((run(index, &own)?.exited(0)?, SystemTime::now())));
            started.push((rig, listener, running));
        }
        let (mut rigs, mut lines, mut threads) = (Vec::new(), Vec::new(), Vec::new());
        for (rig, listener, running) in started {
            let Some(line) = accept(&listener, &running)? else {
                joined(running)?;
                bail!("a process ended before its first turn");
            };
            rigs.push(rig);
            lines.push(Some(line));
            threads.push(running);
        }

        let mut seconds = vec![0.0; count];
        let turns = (0..TURNS as usize).zip(cores.into_iter().cycle());
        for (index, core) in
            turns.flat_map(|(turn, core)| (turn..turn + count).map(move |it| (it % count, core)))
        {
            let (mut line, mut answer) =
                (lines[index].as_ref().context("a socket is closed")?, String::new());
            pin(line, core)?;
            writeln!(line, "{size}")?;
            BufReader::new(line).read_line(&mut answer)?;
            seconds[index] += answer.trim().parse::<f64>().context("a process ended during its turn")?;
        }
        if !end_apart {
            lines.fill_with(|| None);
        }
        let end = |(((rig, line), running), seconds)| {
            drop(line);
            joined(running).map(|(ran, gone)| Entrant { rig, ran, seconds, gone })
        };
        rigs.into_iter().zip(lines).zip(threads).zip(seconds).map(end).collect()
    })
}

/// Moves the threads that launch: the first, and PyTorch's for backward passes. A tracer's own threads are left free.
fn pin(line: &UnixStream, core: usize) -> Result<()> {
    let (pid, mut only) = (rustix::net::sockopt::socket_peercred(line)?.pid, CpuSet::new());
    only.set(core);
    for task in fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero()))?.flatten() {
        let id = task.file_name().to_str().and_then(|it| Pid::from_raw(it.parse().ok()?));
        if id == Some(pid)
            || fs::read(task.path().join("comm")).is_ok_and(|it| it.starts_with(b"pt_autograd"))
        {
            sched_setaffinity(id, &only)?;
        }
    }
    Ok(())
}

/// `None` if the process ends first.
fn accept(listener: &UnixListener, running: &Running<'_>) -> Result<Option<UnixStream>> {
    listener.set_nonblocking(true)?;
    while !running.is_finished() {
        match listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(10)),
            accepted => return Ok(Some(accepted?.0)),
        }
    }
    Ok(None)
}

fn joined(running: Running<'_>) -> Result<(Ran, SystemTime)> {
    running.join().ok().context("a thread failed")?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_of(program: &str) -> Result<Vec<Entrant>> {
        let root = tempfile::tempdir()?;
        let workloads = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/gpu/workloads");
        let rig = Rig::new(root.path(), "turns")?
            .with("PYTHONPATH", workloads)
            .with("LOG", root.path().join("log"));
        round(&rig, (3, 5, true), |index, rig| {
            rig.run(&["python3", "-Bc", program, &index.to_string()].map(Into::into))
        })
    }

    #[test]
    fn each_takes_every_turn_on_one_core_in_an_order_that_rotates() {
        let program = "import jobs, os, sys
jobs.take_turns(lambda count: print(sys.argv[1], count, *os.sched_getaffinity(0), file=open(os.environ['LOG'], 'a')))
print(open(os.environ['LOG']).read())";
        for entrant in round_of(program).unwrap() {
            let lines =
                Vec::from_iter(entrant.ran.stdout.trim().lines().map(|it| Vec::from_iter(it.split(' '))));
            assert_eq!(String::from_iter(lines.iter().map(|it| it[0])), "012120201".repeat(5) + "012");
            assert!(
                lines.chunks(3).all(|turn| turn.iter().all(|it| it[1..] == ["5", turn[0][2]])),
                "{lines:?}"
            );
            assert!(entrant.seconds > 0.0);
        }
    }

    #[test]
    fn a_process_that_fails_early_is_reported_and_frees_the_others() {
        let program = "import jobs, sys; sys.exit('no GPU') if sys.argv[1] == '1' else jobs.take_turns(int)";
        assert!(round_of(program).is_err_and(|error| error.to_string().contains("no GPU")));
    }
}
