//! A process's place in a distributed job, from the variables of torchrun, MPI or Slurm.

/// Each launcher's variables for the rank and for the number of ranks. One runs within those after it.
const LAUNCHERS: [(&str, &str); 4] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
];

/// The rank and the number of ranks, if there are several. `number` gives a variable's value.
pub(crate) fn in_job(number: impl Fn(&str) -> Option<u32>) -> Option<(u32, u32)> {
    LAUNCHERS.iter().find_map(|(rank, size)| number(rank).zip(number(size)).filter(|&(_, size)| size > 1))
}

fn own_number(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

/// This process's rank and the number of ranks, if there are several.
pub fn own() -> Option<(u32, u32)> {
    in_job(own_number)
}

/// The rank to name this process's files by, which some launchers give without the number of ranks.
pub fn for_names() -> u32 {
    let alone = || {
        LAUNCHERS.iter().map(|&(rank_variable, _)| rank_variable).chain(["PMIX_RANK"]).find_map(own_number)
    };
    own().map(|(rank, _)| rank).or_else(alone).unwrap_or(0)
}
