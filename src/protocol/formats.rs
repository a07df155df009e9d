//! Holds the stored formats to their fixtures, in both directions.

use super::breaker::{Closing, Note, Opening, encode};
use super::headers::HopNote;
use super::held::{HoldId, Index};
use super::ledger::{Checkpoint, Commit};
use super::pause::Pause;
use super::record::Record;
use super::redrive::{Claim, RedriveMark};
use super::scope::Key;
use super::subscription::{Mark, RouterNote};
use super::suspect::SuspectNote;
use super::time::Time;
use super::timer_state::Line;

fn fixtures(kind: &str) -> Vec<(&'static str, &'static str)> {
    let lines = include_str!("../../tests/fixtures/formats.txt").lines();
    let found: Vec<_> =
        lines.filter_map(|line| line.strip_prefix(kind)?.strip_prefix(" | ")?.split_once(" | ")).collect();
    assert!(!found.is_empty());
    found
}

#[test]
fn every_stored_hop_note_is_read_and_written_as_it_always_was() {
    for (stored, meaning) in fixtures("hop") {
        let note = HopNote::parse(stored.as_bytes()).unwrap();
        let mut said = vec![format!("due {}", note.due.0)];
        said.extend(note.retry_at.map(|at| format!("again at {} after {} deferrals", at.0, note.deferrals)));
        said.extend(note.missing_since.map(|since| format!("missing since {}", since.0)));
        said.extend(note.dead.then(|| "dead".to_owned()));
        said.extend(note.hold.map(|hold| format!("{hold:?}")));
        said.extend(note.at_limiter.then(|| "at the gate".to_owned()));
        said.extend(note.timer.map(|offset| format!("the timer armed at {offset}")));
        said.extend(note.last.then(|| "with no retry left".to_owned()));
        said.extend(note.permitted.then(|| "permitted".to_owned()));
        assert_eq!((&*said.join(", "), &*note.to_string()), (meaning, stored));
    }
}

#[test]
fn every_stored_commit_is_read_and_written_as_it_always_was() {
    for (stored, meaning) in fixtures("commit") {
        let commit = Commit { offset: 100, metadata: stored.to_owned() };
        let checkpoint = Checkpoint::decode("retry_5s", &commit);
        let runs: Vec<String> = checkpoint.finished.iter().map(|run| format!("{run:?}")).collect();
        assert_eq!(format!("{}, newest {}", runs.join(" "), checkpoint.newest.0), meaning);
        assert_eq!(checkpoint.encode("retry_5s"), commit);
    }
}

#[test]
fn every_stored_pause_is_read_and_written_as_it_always_was() {
    for (stored, meaning) in fixtures("pause") {
        let pause = Pause::decode(stored.as_bytes(), Time(0));
        assert_eq!((&*pause.to_string(), &*pause.encode()), (meaning, stored));
    }
}

#[test]
fn every_stored_line_of_the_timers_is_read_and_written_as_it_always_was() {
    for (stored, meaning) in fixtures("timers") {
        let mut parts = stored.split('=').map(str::as_bytes);
        let record = Record::new(parts.next(), parts.next(), 0);
        let line = Line::decode(&record).unwrap().unwrap();
        // The fixture calls a leader's session by its key, and has no word for a field that is absent.
        let shown = format!("{line:?}").replace("Session", "Term").replace(", newest: None", "");
        assert_eq!((&*shown, line.encode()), (meaning, record));
    }
}

#[test]
fn every_stored_note_on_a_suspect_is_read_and_written_as_it_always_was() {
    for (stored, meaning) in fixtures("suspect") {
        let note = SuspectNote::decode(stored.as_bytes()).unwrap();
        let SuspectNote { origin, kind, time, records, example } = &note;
        let said = format!("{records} {} of {origin} at {time}: {example}", kind.as_str());
        assert_eq!((&*said, &*note.encode()), (meaning, stored));
    }
}

#[test]
fn every_stored_key_of_a_hold_is_read_written_and_hashed_as_it_always_was() {
    for (stored, meaning) in fixtures("key") {
        let key = Key::decode(stored.as_bytes()).unwrap();
        let said = match &key {
            Key::Pause(scope) => format!("pause of {scope}"),
            Key::Breaker(scope) => format!("breaker of {scope}"),
            Key::Closing(scope) => format!("closing of {scope}"),
        };
        assert_eq!((&*format!("{said}, {:?}", HoldId::of(&key)), &*key.encode()), (meaning, stored));
    }
}

#[test]
fn every_stored_value_of_the_breakers_subscriptions_and_archives_is_read_and_written_as_it_always_was() {
    fn check<T: serde::de::DeserializeOwned + serde::Serialize + std::fmt::Debug>(kind: &str) {
        for (stored, meaning) in fixtures(kind) {
            let value: T = serde_json::from_str(stored).unwrap();
            // The fixture has no word for a field that is absent.
            assert_eq!(
                (&*format!("{value:?}").replace(", typed: None", ""), &*encode(&value)),
                (meaning, stored)
            );
        }
    }
    check::<Opening>("opening");
    check::<Closing>("closing");
    check::<Note>("note");
    check::<RouterNote>("served");
    check::<Claim>("claim");
}

#[test]
fn every_stored_mark_of_a_subscription_is_read_and_written_as_it_always_was() {
    for (stored, meaning) in fixtures("mark") {
        let mark = Mark::parse(stored.as_bytes()).unwrap();
        assert_eq!((&*format!("{mark:?}"), &*mark.to_string()), (meaning, stored));
    }
}

#[test]
fn every_stored_mark_of_a_redrive_is_read_and_written_as_it_always_was() {
    for (stored, meaning) in fixtures("redrive") {
        let mark = RedriveMark::parse(stored.as_bytes()).unwrap();
        assert_eq!((&*format!("{mark:?}"), &*mark.to_string()), (meaning, stored));
    }
}

#[test]
fn every_stored_index_of_the_held_topic_is_read_and_written_as_it_always_was() {
    for (stored, meaning) in fixtures("index") {
        let commit = Commit { offset: 100, metadata: stored.to_owned() };
        let index = Index::decode("retry_held", &commit).unwrap();
        let queues = index
            .queues
            .iter()
            .map(|(id, it)| format!("{} from {} for {:?}", it.records, it.next, id.stay()));
        assert_eq!(format!("up to {}: {}", index.indexed, Vec::from_iter(queues).join(", ")), meaning);
        assert_eq!(index.encode("retry_held"), commit);
    }
}
