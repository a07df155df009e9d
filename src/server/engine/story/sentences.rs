//! What one copy says by itself, as an event for a person.

use super::event::{Event, Kind};
use super::trips::{Stay, Topic};
use crate::protocol::headers::{Contract, Hold, HopNote, Name};
use crate::protocol::held::{HoldId, QueueId};
use crate::protocol::record::Record;
use crate::protocol::redrive::RedriveMark;
use crate::protocol::scope::Key;
use crate::protocol::time::Time;
use crate::protocol::timer_state;
use crate::server::engine::route::RoutedRecord;

pub fn handed_over(stay: &Stay<'_>) -> Event {
    let (headers, routed) = (Contract::of(&stay.routed.record), &stay.routed);
    let is_scheduled =
        [Name::DeliverAt, Name::DeliverAfter, Name::DelayLevel].into_iter().any(|way| headers.has(way));
    match RedriveMark::of(&routed.record) {
        // An application that schedules a redriven record may copy its mark.
        Some(mark) if headers.bytes(Name::DeliverAfter) == Some(b"0s") => Event {
            redrive: Some(mark.redrive),
            dead_letter: Some(mark.letter),
            ..at_stay(
                stay,
                Kind::Scheduled,
                format!("redrive {} writes it to {}, due at once", mark.redrive, stay.copy.place.topic),
            )
        },
        _ if is_scheduled => at_stay(stay, Kind::Scheduled, "an application schedules it".to_owned()),
        _ => {
            let reason = text(&routed.record, Name::FailureReason);
            let text = reason.clone().unwrap_or_else(|| "no reason is given".to_owned());
            Event { reason, ..at_stay(stay, Kind::Failed, text) }
        }
    }
}

/// Why the copy stays where it is, if it stays.
pub fn wait(stay: &Stay<'_>, due: Time) -> Option<Event> {
    let Stay { copy, routed } = stay;
    let HopNote { hold, deferrals, timer, last, retry_at, .. } = routed.note;
    let (topic, until) = (&copy.place.topic, retry_at.unwrap_or(due));
    let (kind, text) = match hold {
        _ if timer.is_some() => return None,
        _ if routed.cause.is_some() && deferrals > 0 => {
            (Kind::Deferred, "no dead-letter topic takes it".to_owned())
        }
        _ if routed.cause.is_some() => return None,
        Some(Hold::Queued(queue)) if copy.topic == Topic::Held => {
            (Kind::Held, holder(routed, QueueId(queue).hold()))
        }
        Some(Hold::Queued(_)) => return None,
        Some(Hold::Paused) => (Kind::Held, "by a pause or a breaker".to_owned()),
        Some(Hold::Slot(_)) => (Kind::Throttled, format!("by max_rate, until about {until}")),
        None if deferrals > 0 => {
            (Kind::Deferred, "its destination does not take it; this uses no retry".to_owned())
        }
        None if due <= copy.time => return None,
        None if last => {
            (Kind::Waiting, format!("in {topic} with no retry left, until {due}, in case its breaker opens"))
        }
        None => (Kind::Waiting, format!("in {topic}, due at {due}{}", retry(routed))),
    };
    Some(Event { due: Some(due), ..at_stay(stay, kind, text) })
}

/// The held topic has only a hash of what holds a record.
fn holder(routed: &RoutedRecord, hold: HoldId) -> String {
    let mut keys = routed.pause_scopes().flat_map(|scope| [Key::Pause(scope.clone()), Key::Breaker(scope)]);
    match keys.find(|key| HoldId::of(key) == hold) {
        Some(Key::Pause(scope)) => format!("by the pause of {scope}"),
        Some(Key::Breaker(scope)) => format!("by the breaker of {scope}"),
        _ => "by a pause or a breaker".to_owned(),
    }
}

pub fn at_stay(stay: &Stay<'_>, kind: Kind, text: String) -> Event {
    Event {
        place: Some(stay.copy.place.clone()),
        ..of_record(&stay.routed.record, stay.copy.time, kind, text)
    }
}

pub fn of_record(record: &Record, time: Time, event: Kind, said: String) -> Event {
    let (origin, group) = (text(record, Name::OriginTopic), text(record, Name::OriginGroup));
    Event { time, event, origin, group, text: said, ..Event::default() }
}

pub fn text(record: &Record, name: Name) -> Option<String> {
    let bytes = Contract::of(record).bytes(name)?.trim_ascii();
    (!bytes.is_empty())
        .then(|| String::from_utf8_lossy(&bytes[..bytes.len().min(Name::FailureReason.limit())]).into_owned())
}

pub fn timer_id(record: &Record) -> String {
    timer_state::Key::of(record)
        .map_or_else(|_| "without an id".to_owned(), |key| key.origin_and_id().1.to_owned())
}

pub fn retry(routed: &RoutedRecord) -> String {
    if routed.retry_count == 0 { String::new() } else { format!(", as retry {}", routed.retry_count) }
}
