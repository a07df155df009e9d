//! Puts each trip into events, and the events of all into one order.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::event::{Event, Kind, Story};
use super::sentences::{at_stay, handed_over, of_record, retry, text, timer_id, wait};
use super::timers::TimerReplay;
use super::trips::{Copy, Letter, Stay, Topic, Trip, join};
use crate::protocol::headers::Name;
use crate::protocol::redrive::RedriveMark;
use crate::protocol::time::Time;
use crate::server::engine::config::Config;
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
    events.sort_by_key(|event| event.time);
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
        let waiting = BTreeMap::from_iter(
            trips.iter().flat_map(|trip| &trip.stays).filter_map(|stay| stay.copy.timer()),
        );
        let first_read = read.keys().next().copied().unwrap_or(i64::MAX);
        waiting.range(..first_read).rev().for_each(|(&arm, key)| replay.assume_live(key.clone(), arm));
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
            // A leader writes to a tier only to have the record routed again.
            let is_passing = stay.copy.topic != Topic::Held
                && earlier.last().is_some_and(|it| matches!(it.copy.topic, Topic::Timers | Topic::Held));
            if let Some(wait) = wait.filter(|wait| !is_same(wait) && !is_passing) {
                told.add(wait);
            }
        }
        match (trip.letter, trip.stays.last()) {
            (Some(letter), _) => Some(tell_letter(letter, told)),
            (None, last) => self.tell_end(last?, told),
        }
    }

    fn tell_timer(&self, stay: &Stay<'_>, at: Time, told: &mut Told) {
        let (id, due) = (timer_id(&stay.copy.record), Some(at));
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
                format!(
                    "it has left {place}, probably as a dead letter that the archive lacks or has erased"
                ),
            ),
            Some(to) if ends_here && arm.is_none() && self.is_whole => {
                (Kind::Delivered, ready, format!("to {to}{}", retry(routed)))
            }
            _ => (Kind::Left, copy.time, format!("it has left {place}, and what followed was not found")),
        };
        Some(told.add(Event { time, inferred: true, ..at_stay(last, kind, text) }))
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
            typed: act.note.shown().typed,
            reason: Some(reason),
            redrive: act.redrive,
            ..last
        })
    })
}
