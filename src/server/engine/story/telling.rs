//! Puts each trip into events, and the events of all into one order.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::event::{Event, Kind, Story};
use super::timers::TimerReplay;
use super::trips::{Copy, Letter, Stay, Topic, Trip, join};
use crate::protocol::headers::{Contract, Hold, HopNote, Name};
use crate::protocol::held::{HoldId, QueueId};
use crate::protocol::record::Record;
use crate::protocol::redrive::RedriveMark;
use crate::protocol::scope::{Key, Scope};
use crate::protocol::time::Time;
use crate::protocol::timer_state;
use crate::server::engine::config::Config;
use crate::server::engine::route::RoutedRecord;
use crate::server::engine::timers::Event as TimerEvent;

/// A tier may deliver a record that is due this long after the tier's delay.
const TOLERANCE: Duration = Duration::from_secs(1);

/// Unless `is_whole`, some copies or letters may be missing, so no delivery is inferred.
pub fn tell(copies: &[Copy], letters: &[Letter], is_whole: bool, config: &Config) -> Story {
    let trips = join(copies, letters, config);
    let teller = Teller::new(&trips, is_whole, config);
    let (mut events, mut ends) = (Vec::new(), Vec::new());
    for trip in trips {
        let mut told = Told(Vec::new());
        ends.extend(teller.tell(&trip, &mut told));
        events.extend(told.0);
    }
    // A redrive has its time from a clock of its own, and comes before what it sent.
    let entered = events
        .iter()
        .filter(|it| it.event == Kind::Scheduled)
        .filter_map(|it| Some(((it.redrive?, it.dead_letter?), it.time)));
    let entered: BTreeMap<_, _> = entered.collect();
    for event in events.iter_mut().filter(|it| it.event == Kind::Redriven) {
        let entered = event.redrive.zip(event.dead_letter).and_then(|mark| entered.get(&mark));
        event.time = entered.map_or(event.time, |&time| time.min(event.time));
    }
    events.sort_by_key(|event| (event.time, event.event == Kind::Scheduled && event.redrive.is_some()));
    let is_followed = |end: &Event| {
        let is_new =
            |it: &&Event| matches!(it.event, Kind::Failed | Kind::Scheduled | Kind::Armed | Kind::Replaced);
        let mut later =
            events.iter().filter(is_new).filter(|it| it.time >= end.time && it.origin == end.origin);
        later.any(|it| {
            (it.time > end.time || it.event == Kind::Failed) && (end.group.is_none() || it.group == end.group)
        })
    };
    ends.retain(|end| {
        !matches!(end.event, Kind::Delivered | Kind::Cancelled | Kind::Redriven) || !is_followed(end)
    });
    let records = copies.iter().map(|it| &it.record).chain(letters.iter().map(|it| &it.record));
    let went_on = BTreeSet::from_iter(records.filter_map(RedriveMark::of).map(|it| (it.redrive, it.letter)));
    ends.retain(|end| end.redrive.zip(end.dead_letter).is_none_or(|mark| !went_on.contains(&mark)));
    ends.sort_by_key(|end| end.time);
    Story { events, now: ends }
}

struct Teller {
    /// By its offset, what each record of the timers' topic did.
    timers: BTreeMap<i64, TimerEvent>,
    /// By the offset of a timer's arm.
    ended: BTreeMap<i64, TimerEvent>,
    is_whole: bool,
}

/// One trip's events.
struct Told(Vec<Event>);

impl Told {
    /// None comes before the one that led to it, whatever the clocks said.
    fn add(&mut self, mut event: Event) -> Event {
        event.time = self.0.last().map_or(event.time, |last| last.time.max(event.time));
        self.0.push(event.clone());
        event
    }
}

impl Teller {
    fn new(trips: &[Trip<'_>], is_whole: bool, config: &Config) -> Teller {
        let (mut read, mut replay) = (BTreeMap::new(), TimerReplay::new(config));
        for Trip { stays, .. } in trips {
            for (index, stay) in stays.iter().enumerate().filter(|(_, it)| it.copy.topic == Topic::Timers) {
                read.insert(stay.copy.place.offset, (stay.copy, stays.get(index + 1)));
            }
        }
        let timers = read.into_iter().map(|(offset, (copy, next))| match next {
            // Only this shows that a limit refused it.
            Some(next) if next.routed.note.dead => (offset, TimerEvent::Refused),
            _ => match replay.read(&copy.fetched()) {
                TimerEvent::Fired if next.is_none() && !copy.is_finished => (offset, TimerEvent::Stands),
                event => (offset, event),
            },
        });
        Teller { timers: timers.collect(), ended: replay.ended, is_whole }
    }

    /// Returns where the trip is now, unless another has taken its place.
    fn tell(&self, trip: &Trip<'_>, told: &mut Told) -> Option<Event> {
        for (index, stay) in trip.stays.iter().enumerate() {
            let (earlier, rest) = trip.stays.split_at(index);
            // The next copy has the due time that the router really chose.
            let due = rest.get(1).filter(|next| !next.routed.note.dead).unwrap_or(stay).routed.note.due;
            if stay.copy.topic == Topic::Timers {
                self.tell_timer(stay, due, told);
                continue;
            }
            if !stay.is_hop() {
                told.add(handed_over(stay));
            }
            let dies_at_once = rest.len() == 1
                && trip.letter.is_some_and(|it| it.time < stay.copy.time + TOLERANCE && it.time < due);
            let wait = wait(stay, due).filter(|_| !dies_at_once);
            let is_same = |wait: &Event| {
                told.0.last().is_some_and(|last| last.event == wait.event && last.text == wait.text)
            };
            let has_just_fired = earlier.last().is_some_and(|it| it.copy.topic == Topic::Timers);
            if let Some(wait) = wait.filter(|wait| !is_same(wait) && !has_just_fired) {
                told.add(wait);
            }
        }
        match (trip.letter, trip.stays.last()) {
            (Some(letter), _) => Some(tell_letter(letter, told)),
            (None, last) => self.tell_end(last?, told),
        }
    }

    fn tell_timer(&self, stay: &Stay<'_>, due: Time, told: &mut Told) {
        let (id, due) = (timer_id(&stay.copy.record), Some(due));
        let at = due.unwrap_or_default();
        let (kind, due, text) = match self.timers[&stay.copy.place.offset] {
            TimerEvent::Armed => (Kind::Armed, due, format!("the timer {id} is set for {at}")),
            TimerEvent::Replaced => (Kind::Replaced, due, format!("the timer {id} is now set for {at}")),
            TimerEvent::Cancelled => (Kind::Cancelled, None, format!("the timer {id} is cancelled")),
            TimerEvent::Unknown | TimerEvent::Stray => {
                (Kind::Missed, None, format!("no timer {id} is live, so the cancel does nothing"))
            }
            TimerEvent::Refused => (Kind::Refused, None, format!("the timer {id} is refused")),
            TimerEvent::Fired => (Kind::Fired, due, format!("the timer {id} fires, to be delivered at {at}")),
            TimerEvent::Stands | TimerEvent::Dropped => return,
        };
        told.add(Event { due, ..at_stay(stay, kind, text) });
    }

    fn tell_end(&self, last: &Stay<'_>, told: &mut Told) -> Option<Event> {
        let Stay { copy, routed } = last;
        let (place, ready) = (&copy.place, routed.note.ready_at().max(copy.time));
        let timer = self.timers.get(&place.offset).filter(|_| copy.topic == Topic::Timers).copied();
        let arm = routed.note.timer.or(timer.map(|_| place.offset));
        match (timer, arm.and_then(|arm| self.ended.get(&arm))) {
            (Some(TimerEvent::Cancelled), _) => return told.0.last().cloned(),
            (Some(TimerEvent::Unknown | TimerEvent::Stray | TimerEvent::Dropped), _)
            | (_, Some(TimerEvent::Cancelled | TimerEvent::Replaced)) => {
                return None;
            }
            _ => {}
        }
        let place = format!("{} partition {} offset {}", place.topic, place.partition, place.offset);
        if !copy.is_finished {
            let (kind, text) = match wait(last, routed.note.due) {
                _ if arm.is_some() && routed.cause.is_none() => (
                    Kind::Armed,
                    format!("the timer {} is live, and due at {}", timer_id(&copy.record), routed.note.due),
                ),
                Some(wait) => (wait.event, wait.text),
                None if routed.cause.is_some() => {
                    (Kind::Waiting, "on its way to a dead-letter topic".to_owned())
                }
                None => (Kind::Waiting, "due now".to_owned()),
            };
            return Some(Event {
                due: Some(routed.note.due),
                ..at_stay(last, kind, format!("{text} ({place})"))
            });
        }
        let ends_here = matches!(copy.topic, Topic::Tier(tier) if ready <= copy.time + tier.0 + TOLERANCE);
        let (kind, time, text) = match routed.destination() {
            _ if routed.cause.is_some() || routed.note.last => (
                Kind::Left,
                copy.time,
                format!("it has left {place}, probably as a dead letter that the archive does not have"),
            ),
            Some(to) if ends_here && arm.is_none() && self.is_whole => {
                (Kind::Delivered, ready, format!("to {to}{}", retry(routed)))
            }
            _ => (Kind::Left, copy.time, format!("it has left {place}, and what followed was not found")),
        };
        Some(told.add(Event { time, inferred: true, ..at_stay(last, kind, text) }))
    }
}

fn handed_over(stay: &Stay<'_>) -> Event {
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
fn wait(stay: &Stay<'_>, due: Time) -> Option<Event> {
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
    let group = Contract::of(&routed.record).group();
    let topics = routed.origin.iter().chain(&routed.return_to);
    let scopes = topics.flat_map(|topic| [None, group.as_deref()].map(|group| Scope::new(topic, group)));
    let keys = scopes.flat_map(|scope| [Key::Pause(scope.clone()), Key::Breaker(scope)]);
    match keys.into_iter().find(|key| HoldId::of(key) == hold) {
        Some(Key::Pause(scope)) => format!("by the pause of {scope}"),
        Some(Key::Breaker(scope)) => format!("by the breaker of {scope}"),
        _ => "by a pause or a breaker".to_owned(),
    }
}

/// Returns its last event.
fn tell_letter(letter: &Letter, told: &mut Told) -> Event {
    let (id, said) = (letter.id, |name| text(&letter.record, name));
    let cause = said(Name::DeadLetterCause).map(|cause| format!(", {cause}")).unwrap_or_default();
    // Its failure has told the reason, unless that is gone from the tiers.
    let reason = said(Name::FailureReason).filter(|_| told.0.iter().all(|it| it.event != Kind::Failed));
    let details = [said(Name::DeadLetterDetail), reason.map(|reason| format!("Its reason was: {reason}"))];
    let text = details
        .into_iter()
        .flatten()
        .fold(format!("dead letter {id}{cause}."), |all, more| all + " " + &more);
    let died = Event {
        dead_letter: Some(id),
        reason: said(Name::FailureReason),
        ..of_record(&letter.record, letter.time, Kind::Died, text)
    };
    letter.acts.iter().fold(told.add(died), |last, act| {
        let how = match (act.kind, act.is_repair) {
            (Kind::Discarded, _) => "is discarded",
            (Kind::InDoubt, _) => "may have been sent back",
            (_, true) => "is repaired and sent back",
            (_, false) => "is sent back",
        };
        let job = act.redrive.map(|redrive| format!(" in redrive {redrive}")).unwrap_or_default();
        let (text, by, reason) = (
            format!("dead letter {id} {how}{job}, {}", act.note),
            act.note.by.clone(),
            act.note.reason.clone(),
        );
        told.add(Event {
            time: act.time,
            event: act.kind,
            text,
            by: Some(by),
            reason: Some(reason),
            redrive: act.redrive,
            ..last
        })
    })
}

fn at_stay(stay: &Stay<'_>, kind: Kind, text: String) -> Event {
    Event {
        place: Some(stay.copy.place.clone()),
        ..of_record(&stay.routed.record, stay.copy.time, kind, text)
    }
}

fn of_record(record: &Record, time: Time, event: Kind, said: String) -> Event {
    let (origin, group) = (text(record, Name::OriginTopic), text(record, Name::OriginGroup));
    Event { time, event, origin, group, text: said, ..Event::default() }
}

fn text(record: &Record, name: Name) -> Option<String> {
    let bytes = Contract::of(record).bytes(name)?.trim_ascii();
    (!bytes.is_empty())
        .then(|| String::from_utf8_lossy(&bytes[..bytes.len().min(Name::FailureReason.limit())]).into_owned())
}

fn timer_id(record: &Record) -> String {
    timer_state::Key::of(record)
        .map_or_else(|_| "without an id".to_owned(), |key| key.origin_and_id().1.to_owned())
}

fn retry(routed: &RoutedRecord) -> String {
    if routed.retry_count == 0 { String::new() } else { format!(", as retry {}", routed.retry_count) }
}
