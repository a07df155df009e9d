//! Stories of records that the real routing has carried through the tiers.

use super::*;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::catalog::{Catalog, TopicFacts};
use crate::server::engine::config::Config;
use crate::server::engine::route::{Entry, Move, Throttles, admit};

const T0: i64 = 1_800_000_000_000;

/// All that a router leaves behind.
struct Logs {
    config: Config,
    catalog: Catalog,
    copies: Vec<Copy>,
    letters: Vec<Letter>,
}

fn config(more: &str) -> Config {
    Config::parse(&format!("levels = [\"5s\", \"30s\"]\norigins = [\"orders\"]\n{more}"), &|_| None).unwrap()
}

fn failure(group: &str, more: &[(&str, &str)]) -> Record {
    let mut record = Record::new(Some(b"42"), Some(b"pay"), 0);
    let headers = [("origin_topic", "orders"), ("origin_group", group), ("failure_reason", "Timeout")];
    record.extend(headers.iter().chain(more).map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))));
    record
}

impl Logs {
    fn new(more: &str) -> Logs {
        let facts = TopicFacts { writable: vec![true], ..TopicFacts::default() };
        let topics =
            ["retry_5s", "retry_30s", "orders", "orders.dlq"].map(|name| (name.into(), facts.clone()));
        Logs {
            config: config(more),
            catalog: topics.into_iter().collect(),
            copies: Vec::new(),
            letters: Vec::new(),
        }
    }

    /// Hands a record over at `ms`, and routes it until `until`. Returns its delivery and when that was.
    fn route(&mut self, mut record: Record, ms: i64, until: i64) -> Option<(Record, i64)> {
        let (mut tier, mut now) = (self.config.table.entry, Time(T0 + ms));
        loop {
            let entry = Entry { tier, partition: 0, offset: self.copies.len() as i64, time: now };
            let mut routed = admit(&record, entry, &self.config, &self.catalog, now);
            now = routed.release_time(entry).max(now);
            let place = Place { topic: self.config.names.tier(tier), partition: 0, offset: entry.offset };
            self.copies.push(Copy::new(Topic::Tier(tier), place, entry.time, now.0 - T0 <= until, &record));
            if now.0 - T0 > until {
                return None;
            }
            let step = routed
                .next_step(0, now, &self.config, &self.catalog, &mut Throttles::default(), now)
                .unwrap();
            record = routed.outgoing(&step);
            match step.kind {
                Move::Deliver => return Some((record, now.0 - T0)),
                Move::DeadLetter => {
                    self.letters.push(Letter::new(self.letters.len() as i64 + 1, now, Vec::new(), &record));
                    return None;
                }
                _ => tier = self.config.names.tier_of(&step.topic).unwrap(),
            }
        }
    }

    /// The group fails so many times.
    fn fail(&mut self, group: &str, times: usize, ms: i64, until: i64) {
        (0..times).try_fold((failure(group, &[]), ms), |(record, ms), _| self.route(record, ms + 1, until));
    }

    /// A group's events, and after a bar where it is now.
    fn told(&self, group: &str, is_whole: bool) -> String {
        let story = tell(&self.copies, &self.letters, is_whole, &self.config);
        let kinds = |events: &[Event]| {
            assert!(events.is_sorted_by_key(|event| event.time));
            let own = events.iter().filter(|event| event.group.as_deref() == Some(group));
            Vec::from_iter(own.map(|event| <&str>::from(event.event))).join(" ")
        };
        format!("{} | {}", kinds(&story.events), kinds(&story.now))
    }
}

#[test]
fn three_groups_that_fail_one_record_at_once_each_have_their_own_story() {
    let mut logs = Logs::new("");
    logs.fail("billing", 3, 0, i64::MAX);
    logs.fail("mail", 1, 0, i64::MAX);
    logs.fail("stock", 2, 0, 20_000);
    let first = "failed waiting delivered";
    assert_eq!(
        logs.told("billing", true),
        format!("{first} failed waiting waiting delivered failed died | died")
    );
    assert_eq!(logs.told("mail", true), format!("{first} | delivered"));
    assert_eq!(logs.told("stock", true), format!("{first} failed waiting waiting | waiting"));
}

#[test]
fn a_delivery_is_marked_as_inferred_and_has_its_due_time_with_its_jitter() {
    let mut logs = Logs::new("[[policy]]\norigin = 'orders'\ndelays = ['100s']\njitter = 0.5");
    let (_, ms) = logs.route(failure("billing", &[]), 0, i64::MAX).unwrap();
    let story = tell(&logs.copies, &[], true, &logs.config);
    let inferred = Vec::from_iter(story.events.iter().filter(|it| it.inferred).map(|it| (it.event, it.time)));
    assert_eq!(inferred, [(Kind::Delivered, Time(T0 + ms))]);
    assert!(ms > 100_000);
}

#[test]
fn no_delivery_is_claimed_where_something_may_be_missing() {
    let mut logs = Logs::new("");
    logs.fail("billing", 1, 0, i64::MAX);
    assert_eq!(logs.told("billing", false), "failed waiting left | left");

    logs.route(failure("hops", &[("retry_count", "1")]), 0, i64::MAX);
    logs.copies.pop();
    assert_eq!(logs.told("hops", true), "failed waiting left | left");

    logs.route(failure("dies", &[("retryable", "false")]), 0, i64::MAX);
    logs.letters.clear();
    assert_eq!(logs.told("dies", true), "failed left | left");
}

#[test]
fn a_record_that_dies_when_it_is_due_was_not_delivered() {
    let mut logs = Logs::new("");
    logs.catalog = ["retry_5s", "retry_30s", "orders.dlq"]
        .map(|name| (name.into(), logs.catalog.get(name).unwrap().1.clone()))
        .into_iter()
        .collect();
    logs.route(failure("billing", &[("expires_at", &(T0 + 5001).to_string())]), 0, i64::MAX);
    assert_eq!(logs.told("billing", true), "failed waiting deferred died | died");
}

#[test]
fn a_story_stays_true_when_the_policy_has_changed_since() {
    let mut logs = Logs::new("[[policy]]\norigin = 'orders'\ndelays = ['35s']");
    logs.fail("billing", 2, 0, i64::MAX);
    let story = logs.told("billing", true);
    assert_eq!(story, "failed waiting waiting delivered failed died | died");
    logs.config = config("");
    assert_eq!(logs.told("billing", true), story);
}

#[test]
fn a_letter_whose_tiers_have_been_deleted_tells_its_reason_itself() {
    let mut logs = Logs::new("");
    logs.fail("billing", 3, 0, i64::MAX);
    let story = tell(&[], &logs.letters, true, &logs.config);
    assert!(
        matches!(&story.events[..], [died] if died.text.ends_with("Its reason was: Timeout")),
        "{story:?}"
    );
}

#[test]
fn two_records_that_are_alike_in_everything_both_still_wait() {
    let mut logs = Logs::new("");
    for _ in 0..2 {
        logs.route(failure("billing", &[("deliver_after", "100s")]), 0, 70_000);
    }
    assert!(logs.told("billing", true).ends_with("| waiting waiting"), "{}", logs.told("billing", true));
}

#[test]
fn a_letter_ends_its_trip_although_the_routers_clock_is_behind() {
    let mut logs = Logs::new("");
    logs.fail("billing", 3, 0, i64::MAX);
    logs.letters[0].time.0 -= 2000;
    assert!(logs.told("billing", true).ends_with("delivered failed died | died"));
}

#[test]
fn a_redrive_comes_before_what_it_sent_whatever_its_clock_said() {
    let mut logs = Logs::new("");
    logs.route(failure("billing", &[("retryable", "false")]), 0, i64::MAX);
    let (note, time) = (AuditNote::typed("on-call", ""), Time(T0 + 9000));
    logs.letters[0].acts.push(Act { kind: Kind::Redriven, is_repair: false, time, note, redrive: Some(1) });
    logs.route(failure("billing", &[("deliver_after", "0s"), ("retry_redrive", "a 1 1")]), 5000, i64::MAX);
    assert_eq!(logs.told("billing", true), "failed died redriven scheduled delivered | delivered");
    logs.copies.remove(0);
    assert_eq!(logs.told("billing", true), "died redriven scheduled delivered | delivered");
}
