//! A GPU's one cooperative queue, which HSA gives to all who ask and frees when the last has given it back.
//!
//! An intercepting queue frees the queue beneath it, whoever else has that. So one stands in for it with every user, and is never
//! destroyed. The queue beneath is given back in its place.

use std::sync::Mutex;

use gpureel_capture::lock;

use crate::api::{Raw, Status};

struct Shared {
    agent: Raw,
    intercepting: Raw,
    beneath: Raw,
    users: usize,
}

static ALL: Mutex<Vec<Shared>> = Mutex::new(Vec::new());

/// Gives the intercepting queue of a GPU. `create` makes the first, and gives it with a further reference to the queue beneath.
pub fn acquire(agent: Raw, create: impl FnOnce() -> Result<[Raw; 2], Status>) -> Result<Raw, Status> {
    let mut all = lock(&ALL);
    if let Some(shared) = all.iter_mut().find(|shared| shared.agent == agent) {
        shared.users += 1;
        return Ok(shared.intercepting);
    }
    let [intercepting, beneath] = create()?;
    all.push(Shared { agent, intercepting, beneath, users: 1 });
    Ok(intercepting)
}

/// The references that are to be given back to HSA when a user destroys a queue.
pub fn release(queue: Raw) -> Vec<Raw> {
    let mut all = lock(&ALL);
    let Some(index) = all.iter().position(|shared| shared.intercepting == queue) else { return vec![queue] };
    all[index].users -= 1;
    if all[index].users > 0 { Vec::new() } else { vec![all.swap_remove(index).beneath; 2] }
}

/// HSA is starting, and has none of the queues that it had before.
pub fn forget_all() {
    lock(&ALL).clear();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_user_gives_back_the_queue_beneath_and_never_the_intercepting_one() {
        assert_eq!([acquire(1, || Ok([10, 20])), acquire(1, || Err(7))], [Ok(10), Ok(10)]);
        assert_eq!([release(30), release(10), release(10)], [vec![30], vec![], vec![20, 20]]);
        assert_eq!(acquire(1, || Err(7)), Err(7));
    }
}
