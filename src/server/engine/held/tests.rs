use super::*;

const T0: Time = Time(1_800_000_000_000);
const HOUR: Duration = Duration::from_secs(3600);

/// The topic and its leader. What leaves while its hold is in force is held anew, as the entry tier would.
struct Topic {
    records: Vec<Fetched>,
    log: HeldLog,
    conditions: Conditions,
    reads: usize,
}

fn hold(name: &str) -> HoldId {
    HoldId::of(&Key::Breaker(Scope::new(name, None)))
}

impl Topic {
    fn new(in_force: &[&str]) -> Topic {
        let in_force = in_force.iter().map(|name| hold(name)).collect();
        let conditions = Conditions { in_force, retention: None, pause_wait: HOUR / 30, now: T0 };
        Topic { records: Vec::new(), log: HeldLog::default(), conditions, reads: 0 }
    }

    /// Its key is its hold's name, and its value its first offset.
    fn hold(&mut self, name: &str) {
        let value = self.records.len().to_string();
        self.append(Record::new(Some(name.as_bytes()), Some(value.as_bytes()), 0));
    }

    fn append(&mut self, record: Record) {
        let (queue, now) =
            (hold(str::from_utf8(record.key().unwrap()).unwrap()).queue(HOUR), self.conditions.now);
        let mut record = record.without_headers(0);
        let note = HopNote { hold: Some(Hold::Queued(queue.0)), retry_at: Some(now), ..HopNote::due_at(now) };
        record.push_header(Name::RetryHop.with(&note.to_string()));
        self.records.push(Fetched { offset: self.records.len() as i64, timestamp: Some(now), record });
    }

    /// Lets time pass, and returns what then leaves.
    fn after(&mut self, time: Duration) -> Vec<Record> {
        self.conditions.now = self.conditions.now + time;
        let Topic { records, log, conditions, reads } = self;
        let new = records[log.index.indexed as usize..].iter();
        let mut left: Vec<_> = new.filter_map(|fetched| log.handle_new(fetched, conditions)).collect();
        while let Some((queue, from)) = log.next_queue(conditions) {
            for fetched in &records[from as usize..] {
                *reads += 1;
                left.extend(log.handle_read(queue, fetched, conditions));
                if !log.is_ready(queue, conditions) {
                    break;
                }
            }
        }
        left
    }

    fn permit(&mut self, name: &str, records: u64, due_by: Option<i64>) -> Vec<String> {
        self.log.handle_permit(Scope::new(name, None), Permit { id: 7, records, due_by });
        let left = self.after(Duration::ZERO);
        assert!(left.iter().all(|it| Contract::of(it).bytes(Name::RetryHop).unwrap().ends_with(b"permit=1")));
        values(&left)
    }

    /// How often each record has been written after six hours, to the held topic and to the entry tier.
    fn writes_in_six_hours(mut self) -> usize {
        (0..10).for_each(|_| self.hold("orders"));
        let mut to_entry = 0;
        for _ in 0..6 * 3600 {
            for record in self.after(Duration::from_secs(1)) {
                to_entry += 1;
                self.append(record);
            }
        }
        (self.records.len() + to_entry) / 10
    }
}

fn values(records: &[Record]) -> Vec<String> {
    records.iter().map(|it| String::from_utf8_lossy(it.value().unwrap()).into_owned()).collect()
}

#[test]
fn a_hold_that_ends_waits_for_no_other_and_a_new_leader_repeats_nothing() {
    let mut topic = Topic::new(&["large", "small"]);
    (0..10_000).for_each(|_| topic.hold("large"));
    ["small", "large", "small"].into_iter().for_each(|name| topic.hold(name));
    assert!(topic.after(HOUR / 2).is_empty());
    topic.conditions.in_force.remove(&hold("small"));
    assert_eq!(
        (values(&topic.after(Duration::ZERO)), topic.reads),
        (vec!["10000".into(), "10002".into()], 3)
    );

    topic.log = HeldLog::new(Index::of("t", Some(&topic.log.index.encode("t"))));
    topic.conditions.in_force.clear();
    assert_eq!((topic.after(Duration::ZERO).len(), topic.log.records()), (10_001, 0));
}

#[test]
fn six_hours_take_a_tenth_of_the_180_hops_and_a_short_retention_takes_more() {
    assert_eq!(Topic::new(&["orders"]).writes_in_six_hours(), 13);
    let mut topic = Topic::new(&["orders"]);
    topic.conditions.retention = Some(HOUR);
    assert_eq!(topic.writes_in_six_hours(), 49);
}

#[test]
fn probes_take_turns_and_a_recovery_leaves_out_what_was_held_after_it_began() {
    let mut topic = Topic::new(&["orders"]);
    assert!(topic.permit("orders", 1, None).is_empty());
    (0..6).for_each(|_| topic.hold("orders"));
    assert_eq!(values(&topic.after(Duration::from_secs(1))), ["0"]);
    assert_eq!(topic.permit("orders", 1, None), ["1"]);
    topic.hold("orders");
    assert_eq!(topic.permit("orders", 3, Some(T0.0)), ["2", "3", "4"]);
    assert_eq!(topic.permit("orders", 3, Some(T0.0)), ["5"]);
    let used = |more| Note::Used { scope: Scope::new("orders", None), id: 7, more };
    assert_eq!(topic.log.take_notes(), [used(true), used(false)]);
}

#[test]
fn a_record_past_the_last_queue_or_from_another_writer_goes_to_the_tiers() {
    let names: Vec<_> = (0..=MAX_QUEUES).map(|number| format!("topic-{number}")).collect();
    let mut topic = Topic::new(&names.iter().map(String::as_str).collect::<Vec<_>>());
    names.iter().for_each(|name| topic.hold(name));
    topic.records.push(Fetched {
        offset: 101,
        timestamp: None,
        record: Record::new(None, Some(b"stray"), 0),
    });
    let left = topic.after(Duration::ZERO);
    assert_eq!(values(&left), ["100", "stray"]);
    let note = Contract::of(&left[0]).read(Name::RetryHop, HopNote::parse).unwrap().unwrap();
    assert_eq!(note.ready_at(), T0 + HOUR / 30);

    assert!(topic.permit("topic-100", 1, None).is_empty());
    topic.hold("topic-100");
    let probe = topic.after(Duration::ZERO).remove(0);
    let note = Contract::of(&probe).read(Name::RetryHop, HopNote::parse).unwrap().unwrap();
    assert!(note.permitted && note.ready_at() == T0);
}

#[test]
fn many_holds_that_end_together_all_start_to_flow_within_ten_seconds() {
    let mut topic = Topic::new(&[]);
    (0..MAX_QUEUES * 50).for_each(|number| topic.hold(&format!("topic-{}", number / 50)));
    let Topic { records, log, conditions, .. } = &mut topic;
    assert!(records.iter().all(|fetched| log.handle_new(fetched, conditions).is_none()));
    let mut flowing = BTreeSet::new();
    for ms in (3000..10_000).step_by(50) {
        conditions.now = T0 + Duration::from_millis(ms);
        let (queue, from) = log.next_queue(conditions).unwrap();
        flowing.extend(log.handle_read(queue, &records[from as usize], conditions).map(|_| queue));
    }
    assert_eq!(flowing.len(), MAX_QUEUES);
}

#[test]
fn records_that_retention_took_are_counted_and_a_truncated_log_hides_no_new_one() {
    let mut topic = Topic::new(&["orders"]);
    (0..5).for_each(|_| topic.hold("orders"));
    topic.after(Duration::from_secs(1));
    assert_eq!(topic.log.clone().handle_log_start(7), 5 + 2);

    let old = topic.records[0].clone();
    assert!(topic.log.handle_new(&old, &topic.conditions).is_none() && topic.log.index.indexed == 5);
    topic.records.truncate(2);
    topic.hold("ended");
    topic.log.handle_new(&topic.records[2], &topic.conditions);
    assert_eq!(values(&topic.after(LEAST_STAY)), ["2"]);
}
