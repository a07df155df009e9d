//! A flood of one origin's records, many times what fits in memory, beside a quiet origin.

use std::time::Duration;

use super::broker::{FLAKY, STEADY};
use super::tests::seeds;
use super::workload::{self, Due};
use super::world::World;
use crate::server::engine::config::Config;

const FLOOD: usize = 1500;
const QUIET: usize = 100;
/// The simulated network takes up to 200 ms for each fetch after a seek, and a flood takes several.
const ON_TIME: Duration = Duration::from_millis(700);

/// The flood is written at once, and falls due at one instant. The quiet origin's failures are written behind it.
fn flooded(seed: u64, guarantee: &str) -> World {
    let file = format!("origins = ['*']\nlevels = ['4s', '12s']\nguarantee = '{guarantee}'");
    let config = Config { memory: 100_000, ..Config::parse(&file, &|_| None).unwrap() };
    let mut world = World::with_three_routers(seed, config);
    world.audit.promises.once = true;
    world.audit.promises.in_order = true;
    world.audit.promises.late_by_at_most = Some(ON_TIME);
    let due = world.now + Duration::from_millis(world.rng.u64(3000..18_000));
    for _ in 0..FLOOD {
        world.after(1000, move |world| {
            world.write_to_entry(workload::plain(world.audit.next_id(), FLAKY, Due::At(due), None))
        });
    }
    for _ in 0..QUIET {
        let (at, level) = (world.rng.u64(1000..15_000), world.rng.u64(1..=2));
        world.after(at, move |world| {
            let due = Due::After(world.config.table.delay(level).unwrap());
            world.write_to_entry(workload::plain(world.audit.next_id(), STEADY, due, Some(level)))
        });
    }
    world
}

#[test]
fn a_quiet_origin_behind_a_flood_is_on_time_and_in_order() {
    for guarantee in ["at-least-once", "exactly-once"] {
        for seed in seeds(0..40) {
            assert_eq!(flooded(seed, guarantee).run(), Ok(()), "{guarantee}, SIM_SEED={seed}");
        }
    }
}
