//! What `/proc` says of a process.

use std::fs;

use rustix::io::Errno;
use rustix::process::Pid;

/// One process, as opposed to one pid. Nothing here needs a descriptor in it, or a pidfd.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub pid: u32,
    pub parent_pid: u32,
    /// In clock ticks since boot, or `None` if `/proc` hides the process.
    started: Option<u64>,
}

#[derive(Debug, PartialEq, Eq)]
struct Stat {
    /// A zombie with other threads has lost only its first one.
    running: bool,
    parent_pid: u32,
    started: u64,
}

impl Stat {
    fn read(pid: u32) -> Option<Stat> {
        Stat::parse(&String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    fn parse(line: &str) -> Option<Stat> {
        // The name comes second, in parentheses, and may hold anything.
        let fields: Vec<_> = line.rsplit_once(')')?.1.split_whitespace().collect();
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let running = !matches!(*fields.first()?, "Z" | "X") || number(20)? > 1;
        Some(Stat { running, parent_pid: number(4)? as u32, started: number(22)? })
    }
}

impl Identity {
    pub fn of(pid: u32) -> Identity {
        let stat = Stat::read(pid);
        let parent_pid = stat.as_ref().map_or(0, |stat| stat.parent_pid);
        Identity { pid, parent_pid, started: stat.map(|stat| stat.started) }
    }

    pub fn is_running(&self) -> bool {
        match Stat::read(self.pid) {
            Some(stat) => stat.running && self.started.is_none_or(|started| started == stat.started),
            None => Pid::from_raw(self.pid as i32)
                .is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(Errno::SRCH)),
        }
    }

    /// The program and its arguments, with a zero byte between each two.
    pub fn command(&self) -> Vec<u8> {
        let mut command = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        command.pop_if(|last| *last == 0);
        command
    }

    /// Its rank in a distributed job and how many there are, as the innermost of its launchers has told it.
    pub fn rank(&self) -> Option<(u32, u32)> {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).ok()?;
        let environment = String::from_utf8_lossy(&environment);
        crate::rank::in_job(|name| {
            environment
                .split('\0')
                .find_map(|variable| variable.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
        })
    }
}

/// This process's descriptors.
pub fn open_descriptors() -> Vec<i32> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_the_fields_after_it() {
        let line = |state, threads| {
            format!("7 (a) Z 1 (b) {state} 41 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 9001 0 0")
        };
        assert_eq!(Stat::parse(&line("S", 1)), Some(Stat { running: true, parent_pid: 41, started: 9001 }));
        assert!(!Stat::parse(&line("Z", 1)).unwrap().running);
        assert!(Stat::parse(&line("Z", 2)).unwrap().running);
    }

    #[test]
    fn a_reused_pid_is_not_the_same_process() {
        let this = Identity::of(std::process::id());
        assert!(this.is_running());
        assert!(!Identity { started: this.started.map(|ticks| ticks + 1), ..this }.is_running());
    }
}
