//! The promises under each scenario, and the sabotages that the audit must notice.

use std::ops::Range;
use std::time::Duration;

use super::audit::Promises;
use super::faults::Scenario;
use super::world::{Sabotage, World};

const RECORDS: usize = 100;

pub fn seeds(all: Range<u64>) -> Range<u64> {
    std::env::var("SIM_SEED").map_or(all, |seed| {
        let seed = seed.parse().expect("SIM_SEED is a number");
        seed..seed + 1
    })
}

fn promises_hold(scenario: Scenario, all: Range<u64>) {
    for seed in seeds(all) {
        if let Err(broken) = World::new(seed, RECORDS, scenario, Sabotage::None).run() {
            panic!("{scenario:?}, SIM_SEED={seed}: {broken}");
        }
    }
}

#[test]
fn through_rebalances_and_clean_stops_records_arrive_once_in_order_and_on_time() {
    promises_hold(Scenario::Rebalances, 0..1000);
}

#[test]
fn an_origin_that_stops_answering_delays_others_by_one_write_timeout_at_most() {
    promises_hold(Scenario::OneOriginDown, 0..500);
}

#[test]
fn a_slow_origin_delays_no_other_by_more_than_a_second() {
    promises_hold(Scenario::OneOriginSlow, 0..100);
    promises_hold(Scenario::OneOriginSlowExactlyOnce, 0..100);
}

#[test]
fn a_router_that_is_dropped_in_silence_stops_within_its_session_and_is_not_ready() {
    promises_hold(Scenario::SilentGroups, 0..50);
}

#[test]
fn one_catalog_that_lacks_a_tier_repeats_nothing() {
    promises_hold(Scenario::LackingCatalogs, 0..50);
}

#[test]
fn a_consumer_that_goes_back_by_itself_repeats_nothing() {
    promises_hold(Scenario::Rewinds, 0..50);
}

#[test]
fn a_timer_leader_that_goes_back_by_itself_fires_nothing_again() {
    promises_hold(Scenario::TimerRewinds, 0..50);
}

#[test]
fn a_group_that_forgets_its_commits_for_a_moment_repeats_nothing() {
    promises_hold(Scenario::ForgetfulGroups, 0..50);
}

#[test]
fn through_crashes_failed_writes_and_clock_steps_nothing_is_lost_early_or_altered() {
    promises_hold(Scenario::AllFaults, 0..1000);
}

#[test]
fn with_exactly_once_the_same_faults_make_no_duplicate() {
    promises_hold(Scenario::AllFaultsExactlyOnce, 0..500);
}

/// Replays small runs once for each of their messages and each fault: dropped, or held back past
/// every deadline. Returns the replays that broke a promise.
fn with_each_message_faulty(
    scenario: Scenario,
    sabotage: Sabotage,
    once: bool,
) -> impl Iterator<Item = String> {
    seeds(0..2).flat_map(move |seed| {
        let world = move || World::new(seed, 10, scenario, sabotage);
        let mut undisturbed = world();
        undisturbed.run().unwrap();
        let faults = (1..=undisturbed.network.messages)
            .flat_map(|it| [(it, None), (it, Some(Duration::from_secs(12)))]);
        faults.filter_map(move |(message, delay)| {
            let mut world = world();
            world.network.faults.insert(message, delay);
            world.audit.promises = Promises { once, ..Promises::default() };
            Some(format!("SIM_SEED={seed}, message {message} held for {delay:?}: {}", world.run().err()?))
        })
    })
}

#[test]
fn any_one_request_or_answer_can_be_held_back_or_dropped_and_nothing_is_lost() {
    assert_eq!(with_each_message_faulty(Scenario::Rebalances, Sabotage::None, false).next(), None);
}

#[test]
fn with_exactly_once_any_one_request_or_answer_can_be_held_back_or_dropped_and_nothing_is_repeated() {
    assert_eq!(with_each_message_faulty(Scenario::RebalancesExactlyOnce, Sabotage::None, true).next(), None);
}

#[test]
fn a_transaction_that_is_taken_for_aborted_unchecked_is_caught_as_a_duplicate() {
    let mut broken = with_each_message_faulty(Scenario::RebalancesExactlyOnce, Sabotage::AssumeAborted, true);
    assert!(broken.any(|broken| broken.contains("duplicated")));
}

/// In how many of 100 runs.
fn caught(scenario: Scenario, sabotage: Sabotage, as_what: &str) -> usize {
    let verdicts = (0..100).map(|seed| World::new(seed, RECORDS, scenario, sabotage).run());
    let caught =
        verdicts.filter(|verdict| verdict.as_ref().is_err_and(|broken| broken.contains(as_what))).count();
    println!("{sabotage:?} was caught in {caught} of 100 runs");
    caught
}

#[test]
fn a_commit_that_is_moved_ahead_is_caught_when_it_is_made() {
    assert_eq!(caught(Scenario::AllFaults, Sabotage::CommitAhead, "committed past"), 100);
}

#[test]
fn a_commit_that_is_moved_ahead_unseen_is_caught_as_a_loss() {
    assert!(caught(Scenario::AllFaults, Sabotage::CommitAheadUnseen, "lost") > 50);
}

#[test]
fn a_withdrawn_timer_that_fires_is_caught() {
    assert!(caught(Scenario::AllFaults, Sabotage::MissTimers, "withdrawn") > 90);
}

#[test]
fn a_clock_that_runs_ahead_unseen_is_caught_as_early() {
    assert_eq!(caught(Scenario::Rebalances, Sabotage::ClockAhead, "early"), 100);
}

#[test]
fn a_partition_that_is_released_before_its_last_commit_is_caught_as_a_duplicate() {
    assert!(caught(Scenario::Rebalances, Sabotage::ReleaseBeforeCommit, "duplicated") > 25);
}

#[test]
fn a_router_that_is_ready_while_its_commits_fail_is_caught() {
    assert!(caught(Scenario::AllFaults, Sabotage::BelieveCommits, "is ready although") > 10);
}

#[test]
fn a_stuck_producer_that_is_kept_is_caught_as_a_loss() {
    assert!(caught(Scenario::AllFaults, Sabotage::KeepProducer, "lost") > 10);
}
