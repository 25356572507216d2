//! Outputs' names, and ranks, under a cluster's launchers.

use gpureel_format::Reel;
use gpureel_format::event::Call;

use crate::guest::{self, Guest};
use crate::harness::{Site, run};

const ONE_CALL: Guest = |session| session.call(Call { id: 1, ..Call::default() });

/// Gives the name of the file that was written, and the rank and the number of ranks that it holds.
fn record(variables: &str, flags: &str) -> (String, Option<(u32, u32)>) {
    let site = Site::new();
    let mut command = site.gpureel(&format!("trace {flags} --"));
    command
        .args(guest::command(ONE_CALL))
        .envs(variables.split(' ').filter_map(|assignment| assignment.split_once('=')));
    run(&mut command).expect_status(0);
    let names =
        site.0.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let [name] = Vec::from_iter(names.filter(|file| file.ends_with(".reel"))).try_into().unwrap();
    let rank =
        Reel::open(site.path(&name)).unwrap().facts().ranks.first().map(|fact| (fact.rank, fact.world_size));
    (name, rank)
}

#[test]
fn each_launcher_gives_the_rank() {
    for launcher in [
        "RANK=3 WORLD_SIZE=8",
        "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=8",
        "PMI_RANK=3 PMI_SIZE=8",
        "SLURM_PROCID=3 SLURM_NTASKS=8",
        "SLURM_PROCID=1 SLURM_NTASKS=2 RANK=3 WORLD_SIZE=8",
    ] {
        assert_eq!(record(launcher, "-o run.%r.reel"), ("run.3.reel".into(), Some((3, 8))), "{launcher}");
    }
    assert_eq!(record("PMIX_RANK=5", "-o run.%r.reel").0, "run.5.reel");
    assert_eq!(record("RANK=x WORLD_SIZE=8", "-o run.%r.reel"), ("run.0.reel".into(), None));
}

#[test]
fn ranks_that_name_no_output_do_not_share_one() {
    assert!(record("RANK=3 WORLD_SIZE=8", "").0.ends_with(".rank3.reel"));
    assert!(!record("RANK=0 WORLD_SIZE=1", "").0.contains("rank"));
}

#[test]
fn a_name_takes_the_host_and_the_pid() {
    let site = Site::new();
    let mut command = site.gpureel("trace -o %h.%p.%%r.%x.reel --");
    let child = command.args(guest::command(ONE_CALL)).spawn().unwrap();
    let name = format!("{}.{}.%r.%x.reel", rustix::system::uname().nodename().to_str().unwrap(), child.id());
    assert!(child.wait_with_output().unwrap().status.success());
    assert!(site.path(&name).exists(), "{name}");
}
