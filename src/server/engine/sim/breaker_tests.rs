//! A shop's days with a breaker, on three routers. They run the shipped table and settings unless they say otherwise.
#![expect(clippy::single_range_in_vec_init, reason = "a day has a list of outages")]

use std::collections::BTreeSet;
use std::time::Duration;

use super::broker::STEADY;
use super::faults::Scenario;
use super::shop::{Commits, Day, PAYMENTS, Shop};
use super::tests::seeds;
use super::world::World;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::breaker::{Closing, encode};
use crate::protocol::scope::{Key, Scope};
use crate::server::engine::config::Config;

const SHIPPED: &str = r#"levels = ["5s", "30s", "2m", "10m"]"#;
/// It lasts 21 s.
const SHORT: &str = r#"levels = ["2s", "4s", "15s"]"#;
const HOUR: i64 = 3_600_000;

struct Run {
    seed: u64,
    world: World,
}

impl Run {
    fn new(seed: u64, top: &str, policy: &str, day: Day) -> Run {
        let group = if day.commits == Commits::NoGroup { "" } else { "group = 'payments'" };
        let mail = "[[policy]]\norigin = 'orders'\ngroup = 'mail'";
        let file =
            format!("{top}\norigins = ['*']\n{mail}\n[[policy]]\norigin = 'orders'\n{group}\n{policy}");
        let mut world = World::with_three_routers(seed, Config::parse(&file, &|_| None).unwrap());
        world.open_shop(day);
        Run { seed, world }
    }

    fn to(&mut self, seconds: u64) -> &Shop {
        self.world.run_to(seconds).unwrap_or_else(|broken| panic!("SIM_SEED={}: {broken}", self.seed));
        &self.world.shop
    }

    /// Every order is paid, or is poison and dead. The breaker is closed.
    fn ends_with_only_the_poison_dead(&mut self, seconds: u64) -> &Shop {
        self.to(seconds);
        let (shop, seed) = (&self.world.shop, self.seed);
        let poison: BTreeSet<_> = (0..shop.orders).filter(|&order| shop.is_poison(order)).collect();
        assert_eq!(shop.dead, poison, "SIM_SEED={seed}: {}", self.story());
        assert_eq!(shop.paid.len() + poison.len(), shop.orders, "SIM_SEED={seed}: {}", self.story());
        assert!(self.world.holds.breakers.is_empty(), "SIM_SEED={seed}: {}", self.story());
        self.world.audit.close().unwrap();
        shop
    }

    fn story(&self) -> String {
        let shop = &self.world.shop;
        let states = shop.states.iter().take(40).map(|(at, state)| {
            format!(
                "{} ms {}, ",
                at.0 - shop.start.0,
                state.as_ref().map_or("closed", |it| it.phase(*at).as_str())
            )
        });
        states.collect()
    }

    fn is_open(&self) -> bool {
        self.world.holds.breakers.values().any(|opening| opening.recovering.is_none())
    }
}

fn futile(shop: &Shop) -> usize {
    shop.retries.iter().filter(|(_, _, succeeded)| !succeeded).count()
}

/// With ten orders a second, 1% poison, and commits every 5 s.
fn outage(from: i64, to: i64) -> Day {
    let orders = vec![(0..to + 20_000, 10)];
    Day { orders, outages: vec![from..to], poison_in: Some(100), commit_ms: 5000, ..Day::default() }
}

#[test]
fn an_outage_of_ten_tables_kills_only_poison_at_a_fifth_of_the_futile_retries_and_delays_no_other_group() {
    for seed in seeds(0..6) {
        let top = format!("{SHORT}\nguarantee = '{}'", ["at-least-once", "exactly-once"][seed as usize % 2]);
        let without = futile(Run::new(seed, &top, "", outage(20_000, 230_000)).to(300));
        let mut run = Run::new(seed, &top, "breaker = true", outage(20_000, 230_000));
        let shop = run.ends_with_only_the_poison_dead(330);
        assert!(futile(shop) * 5 <= without, "SIM_SEED={seed}: {} of {without}", futile(shop));
        let first = shop.retries.iter().find(|&&(ms, _, succeeded)| succeeded && ms >= 20_000).unwrap();
        assert!(first.0 <= 230_000 + 4000, "SIM_SEED={seed}: {first:?}");
        assert!(shop.slowest_mail <= Duration::from_millis(2500), "SIM_SEED={seed}: {:?}", shop.slowest_mail);
        assert_eq!(
            shop.states[0].1.as_ref().unwrap().exception.as_deref(),
            Some("java.net.ConnectException")
        );
    }
}

#[test]
fn matrix_a_burst_of_300_with_no_other_traffic_outlasts_two_hours_and_is_released_at_a_rising_rate() {
    let day = Day { orders: vec![(1000..1100, 3000)], ..outage(0, 2 * HOUR) };
    let mut run = Run::new(1, SHIPPED, "breaker = true", day);
    let shop = run.ends_with_only_the_poison_dead(2 * 3600 + 1000);
    let paid: Vec<_> = shop.retries.iter().filter(|it| it.2).collect();
    assert!(paid.iter().all(|&&(_, count, _)| count == 2), "held records used retries");
    let bursts: Vec<_> = paid.chunk_by(|one, next| next.0 - one.0 < 800).map(<[_]>::len).collect();
    assert!(bursts.len() >= 5 && bursts[..5].is_sorted() && bursts[0] == 1, "{bursts:?}");
    assert!(paid[0].0 <= 2 * HOUR + 10_000, "{:?}", paid[0]);
    // Without the held topic, each would have been written 60 times.
    let probes = futile(shop) - 300;
    assert!(run.world.held.log.len() <= 300 + probes, "{} writes, {probes} probes", run.world.held.log.len());
}

#[test]
fn matrix_an_hour_in_which_30_percent_of_tries_fail_or_with_1_percent_poison_opens_nothing() {
    let steady = |rate| Day { orders: vec![(0..HOUR, rate)], commit_ms: 5000, ..Day::default() };
    let stalls: Vec<_> = (1..30).map(|n| n * 120_000..n * 120_000 + 40_000).collect();
    let bursts = (0..60).map(|n| (n * 60_000..n * 60_000 + 100, 2000)).collect();
    let days = [
        Day { flaky: 0.3, ..steady(10) },
        Day { flaky: 0.3, stopped: stalls.clone(), lag_ms: 7000, ..steady(3) },
        Day { flaky: 0.3, orders: bursts, ..steady(0) },
        Day { flaky: 0.3, commits: Commits::NoGroup, ..steady(20) },
        Day { poison_in: Some(100), ..steady(30) },
        Day { poison_in: Some(100), stopped: stalls, commit_ms: 30_000, ..steady(30) },
        Day { poison_in: Some(100), commits: Commits::Forbidden, ..steady(30) },
        Day { poison_in: Some(100), orders: vec![(1000..1100, 100_000)], ..steady(0) },
    ];
    for seed in seeds(0..days.len() as u64) {
        let mut run = Run::new(seed, SHIPPED, "breaker = true", days[seed as usize % days.len()].clone());
        assert!(futile(run.to(3600)) >= 400, "SIM_SEED={seed}");
        assert_eq!(run.story(), "", "SIM_SEED={seed}");
    }
}

#[test]
fn poison_opens_nothing_with_many_retries_or_rare_commits() {
    let day = |rate, commit_ms| {
        let (orders, commits) = (vec![(commit_ms..HOUR, rate)], Commits::Together);
        Day { orders, poison_in: Some(20), commit_ms, commits, ..Day::default() }
    };
    for (policy, day) in [("delays = '5s'\nretries = 40", day(20, 30_000)), ("", day(200, 60_000))] {
        let mut run = Run::new(1, SHIPPED, &format!("{policy}\nbreaker = true"), day);
        let futile = futile(run.to(500));
        assert!(run.story().is_empty() && futile >= 400, "{policy}: {futile}, {}", run.story());
    }
}

#[test]
fn commits_that_never_move_count_as_none() {
    let day = Day { commits: Commits::Stale, ..outage(10_000, 500_000) };
    Run::new(1, SHIPPED, "breaker = true", day).ends_with_only_the_poison_dead(1400);
}

#[test]
fn failures_that_are_read_late_open_it_in_an_outage_and_not_for_poison() {
    let day = Day { hidden_ms: 8000, ..outage(100_000, 1_000_000) };
    let mut run = Run::new(1, SHIPPED, "breaker = true", day);
    assert!(run.to(100).states.is_empty());
    run.ends_with_only_the_poison_dead(2200);
}

#[test]
fn one_earlier_failure_hides_no_later_burst() {
    let orders = vec![(0..1000, 20), (1000..200_000, 50), (250_000..250_100, 3000)];
    let day = Day { orders, outages: vec![500..600, 250_000..HOUR], commit_ms: 5000, ..Day::default() };
    let mut run = Run::new(1, SHIPPED, "breaker = true", day);
    assert!((1..5).contains(&run.to(249).retries.len()));
    run.to(300);
    assert!(run.is_open());
}

#[test]
fn stopped_consumers_are_no_recovery() {
    for seed in seeds(0..3) {
        let day = Day { stopped: vec![60_000..400_000], ..outage(10_000, 500_000) };
        let mut run = Run::new(seed, SHORT, "breaker = true", day);
        run.to(499);
        assert!(run.world.shop.states.len() == 1 && run.is_open(), "SIM_SEED={seed}: {}", run.story());
        run.ends_with_only_the_poison_dead(620);
    }
}

#[test]
fn consumers_that_are_far_behind_open_it_and_are_no_recovery() {
    for seed in seeds(0..3) {
        let mut run = Run::new(seed, SHORT, "breaker = true", Day { lag_ms: 90_000, ..outage(0, 600_000) });
        run.to(599);
        assert!(run.is_open() && !run.story().contains("closed"), "SIM_SEED={seed}: {}", run.story());
        run.ends_with_only_the_poison_dead(2200);
    }
}

#[test]
fn without_commits_a_rate_opens_it_and_silence_closes_it() {
    for (seed, commits) in [Commits::Forbidden, Commits::None, Commits::NoGroup].into_iter().enumerate() {
        let day = Day { commits, ..outage(10_000, 220_000) };
        Run::new(seed as u64, SHORT, "breaker = true", day).ends_with_only_the_poison_dead(340);
        let day = Day { commits, ..outage(100_000, 220_000) };
        let mut run = Run::new(seed as u64, SHORT, "breaker = { min_rate = 50 }", day);
        assert!(run.to(200).states.is_empty(), "{commits:?}");
    }
}

#[test]
fn it_opens_again_if_the_released_records_fail() {
    for seed in seeds(0..4) {
        let day = Day { outages: vec![10_000..200_000, 212_000..300_000], ..outage(0, 300_000) };
        let mut run = Run::new(seed, SHORT, "breaker = true", day);
        run.to(299);
        assert!(run.is_open() && run.story().contains("recovering"), "SIM_SEED={seed}: {}", run.story());
        run.ends_with_only_the_poison_dead(420);
    }
}

#[test]
fn without_the_held_topic_records_hop_and_it_still_recovers() {
    for seed in seeds(0..3) {
        let top = format!("{SHORT}\ntopics.held = false");
        let mut run = Run::new(seed, &top, "breaker = true", outage(10_000, 220_000));
        run.ends_with_only_the_poison_dead(420);
        assert!(run.world.held.log.is_empty());
    }
}

#[test]
fn routers_agree_through_restarts_and_rebalances() {
    for seed in seeds(0..10) {
        let top = format!("{SHORT}\nguarantee = '{}'", ["at-least-once", "exactly-once"][seed as usize % 2]);
        let mut run = Run::new(seed, &top, "breaker = true", outage(10_000, 220_000));
        for second in (40..260).step_by(11) {
            run.to(second);
            match run.world.rng.usize(..6) {
                index @ ..3 => run.world.restart(index, 3000),
                _ => run.world.inject_fault(Scenario::Rebalances),
            }
        }
        run.ends_with_only_the_poison_dead(400);
    }
}

#[test]
fn past_max_hold_records_go_through_the_table_and_a_later_outage_opens_it_again() {
    let day = Day { outages: vec![10_000..300_000, 500_000..550_000], ..outage(0, 550_000) };
    let mut run = Run::new(1, SHORT, "breaker = { max_hold = '1m' }", day);
    assert!(run.to(75).dead.len() < 3);
    let shop = run.to(299);
    assert!(shop.dead.len() > 2400 && shop.states.len() == 1, "{} {}", shop.dead.len(), run.story());
    let dead = run.to(499).dead.len();
    assert!(run.world.holds.breakers.is_empty(), "{}", run.story());
    assert!(run.to(700).dead.len() < dead + 15, "{}", run.story());
}

#[test]
fn an_operator_closes_one_that_a_flood_of_poison_has_opened() {
    let day = Day { orders: vec![(0..10_000, 50)], poison_in: Some(1), commit_ms: 5000, ..Day::default() };
    let (mut run, scope) = (Run::new(1, SHORT, "breaker = true", day), Scope::new(STEADY, Some(PAYMENTS)));
    assert!(run.to(100).dead.is_empty());
    let note = AuditNote::typed("on-call", "");
    let closing = Closing { note, opened: run.world.holds.breakers[&scope].since };
    run.world.store_hold(&Key::Closing(scope), Some(encode(&closing)));
    run.ends_with_only_the_poison_dead(160);
}
