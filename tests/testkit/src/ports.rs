//! Loopback ports for a cluster of a test's own, while other tests run in other processes.

use std::fs::File;

use crate::wait_for;

/// Ten ports that no other test has, until this is dropped.
pub struct Ports {
    pub first: u16,
    _lock: File,
}

impl Ports {
    pub fn reserve() -> Ports {
        wait_for("ten free ports", || {
            (19_200..19_300).step_by(10).find_map(|first| {
                let name = format!("retry-router-ports-{first}.lock");
                let lock = File::create(std::env::temp_dir().join(name)).ok()?;
                lock.try_lock().is_ok().then_some(Ports { first, _lock: lock })
            })
        })
    }
}
