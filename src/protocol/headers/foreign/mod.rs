//! Records from other frameworks' dead-letter publishers, put into the router's own words.
//!
//! A framework's headers are removed by name, never by prefix: `x-` and `dead-letter-` are
//! anybody's. Leaving them would make a record grow with each round.

mod frameworks;

use super::Name;
use super::name::ROOM;
#[cfg(feature = "server")]
use super::value;
use crate::protocol::record::Record;
use frameworks::{FRAMEWORKS, Framework};

/// What a framework's headers take the place of.
#[cfg(feature = "server")]
const REPLACED: [Name; 7] = [
    Name::OriginTopic,
    Name::OriginPartition,
    Name::OriginOffset,
    Name::OriginTimestamp,
    Name::OriginGroup,
    Name::FailureReason,
    Name::FailureTrace,
];

/// SmallRye adds these each time that it cannot read a record, some with the whole payload. They may
/// hold its only copy, so the newest of each stays.
const UNREAD_PAYLOAD: [&str; 8] = [
    "deserialization-failure-deserializer",
    "deserialization-failure-topic",
    "deserialization-failure-key",
    "deserialization-failure-reason",
    "deserialization-failure-cause",
    "deserialization-failure-data",
    "deserialization-failure-key-data",
    "deserialization-failure-value-data",
];

#[cfg(feature = "server")]
pub struct Translation {
    /// With as much as could be read.
    pub record: Record,
    /// A sentence on why it cannot be retried.
    pub fault: Option<String>,
}

/// `None` if no framework's header has to change. Of `origin_topic` and the frameworks' topic headers, the last counts.
#[cfg(feature = "server")]
pub fn translate(record: &Record) -> Option<Translation> {
    let writers = writers(record);
    let &(place, latest) = writers.last()?;
    let headers = super::Contract::of(record);
    let origins =
        || record.headers().enumerate().filter(|(_, (name, _))| Name::of(name) == Some(Name::OriginTopic));
    let named = headers.bytes(Name::OriginTopic).map(<[u8]>::trim_ascii);
    // The place of some frameworks' headers says nothing. But no delivery has those, so on one they are new.
    let is_delivery = || origins().count() == 1 && named == headers.bytes(Name::RetryOrigin);
    let own_is_later = origins().any(|(at, _)| at > place) && (latest.appends || !is_delivery());
    let topic = latest.get(record, latest.topic).map(<[u8]>::trim_ascii);
    if own_is_later && (named != topic || latest.refusal.is_some()) {
        let removed: Vec<_> = writers.into_iter().filter(|(_, it)| !it.appends).collect();
        return (!removed.is_empty())
            .then(|| Translation { record: without(record, &removed, &[]), fault: None });
    }
    // An application may add what its framework leaves out. To the first release, those with a whole set said nothing.
    let agrees = named.is_none() || [named, headers.bytes(Name::ReturnedTo)].contains(&topic);
    let keeps_own = own_is_later || (agrees && !latest.whole_set.is_empty());
    let mut own = without(record, &writers, if keeps_own { &[Name::OriginTopic] } else { &REPLACED });
    let unreadable = latest.copy(record, &mut own).err();
    if own_is_later {
        let later = record.headers().skip(place);
        own.extend(later.filter(|(name, _)| Name::of(name).is_some_and(|name| REPLACED.contains(&name))));
    }
    Some(Translation { record: own, fault: latest.refusal.map(str::to_owned).or(unreadable) })
}

/// A copy without the frameworks' headers that could outrank an `origin_topic` that is added after them. To the first
/// release those were all that it knew.
pub fn without_rivals(record: &Record) -> Record {
    let mut rivals = writers(record);
    rivals.retain(|(_, framework)| framework.whole_set.is_empty() || !framework.appends);
    without(record, &rivals, &[])
}

/// A copy without SmallRye's copy of the payload, which it would write in place of the record's own.
#[cfg(feature = "server")]
pub fn without_unread_payload(record: &Record) -> Record {
    let mut copy = record.without_headers(0);
    copy.extend(record.headers().filter(|(name, _)| !UNREAD_PAYLOAD.iter().any(|it| it.as_bytes() == *name)));
    copy
}

/// Whether a framework puts a failure's text or a payload into this header.
#[cfg(feature = "server")]
pub fn may_quote_payload(name: &[u8]) -> bool {
    let is_text =
        |it: &Framework| it.message.iter().chain(it.trace).chain(&["cause"]).any(|field| it.is(name, field));
    FRAMEWORKS.iter().any(is_text) || UNREAD_PAYLOAD.iter().any(|it| it.as_bytes() == name)
}

/// The frameworks that have written on a record, each with the place of its last topic header, in that order.
fn writers(record: &Record) -> Vec<(usize, &'static Framework)> {
    let mut writers: Vec<(usize, &Framework)> = Vec::new();
    for (place, (name, _)) in record.headers().enumerate() {
        if let Some(framework) = FRAMEWORKS.iter().find(|it| it.is(name, it.topic)) {
            writers.retain(|(_, known)| known.prefix != framework.prefix);
            writers.push((place, framework));
        }
    }
    let has = |it: &Framework, field| record.headers().any(|(name, _)| it.is(name, field));
    writers.retain(|(_, it)| it.whole_set.iter().all(|field| has(it, field)));
    writers
}

fn without(record: &Record, writers: &[(usize, &Framework)], names: &[Name]) -> Record {
    let mut copy = record.without_headers(ROOM);
    let mut newest = [None; UNREAD_PAYLOAD.len()];
    for header @ (name, _) in record.headers() {
        let payload = || UNREAD_PAYLOAD.iter().position(|kept| kept.as_bytes() == name);
        if let Some(index) = writers.first().and_then(|_| payload()) {
            newest[index] = Some(header);
        } else if !Name::of(name).is_some_and(|name| names.contains(&name))
            && !writers.iter().any(|(_, framework)| framework.writes(name))
        {
            copy.push_header(header);
        }
    }
    copy.extend(newest.into_iter().flatten());
    copy
}

impl Framework {
    fn is(&self, name: &[u8], field: &str) -> bool {
        name.len() == self.prefix.len() + field.len()
            && name.strip_prefix(self.prefix.as_bytes()) == Some(field.as_bytes())
    }

    fn writes(&self, name: &[u8]) -> bool {
        let lists =
            [&[self.topic], self.whole_set, self.group, self.class, self.message, self.trace, self.unused];
        let mut fields = lists.into_iter().flatten().chain(self.numbers.iter().map(|(field, _)| field));
        fields.any(|field| self.is(name, field)) || self.others.iter().any(|other| other.as_bytes() == name)
    }
}

#[cfg(feature = "server")]
impl Framework {
    /// A null value counts as none.
    fn get<'a>(&self, record: &'a Record, field: &str) -> Option<&'a [u8]> {
        let mut found = record.headers().filter(|(name, _)| self.is(name, field));
        if self.appends { found.last() } else { found.next() }?.1
    }

    fn first<'a>(&self, record: &'a Record, fields: &[&str]) -> Option<&'a [u8]> {
        fields.iter().find_map(|field| self.get(record, field))
    }

    fn copy(&self, from: &Record, to: &mut Record) -> Result<(), String> {
        let name_of = |field: &str| format!("{}{field}", self.prefix);
        let complain = |field: &str, bytes: &[u8], why| value::complaint(name_of(field), bytes, why);
        let topic = self.get(from, self.topic).ok_or_else(|| {
            format!("{} is null, so the record has no topic to return to.", name_of(self.topic))
        })?;
        to.push_header(
            Name::OriginTopic.with(value::topic(topic).map_err(|why| complain(self.topic, topic, why))?),
        );
        to.extend(self.first(from, self.group).map(|group| Name::OriginGroup.with(group)));

        let reason: Vec<&[u8]> =
            [self.class, self.message].iter().filter_map(|it| self.first(from, it)).collect();
        if !reason.is_empty() {
            to.push_header(Name::FailureReason.with(&reason.join(&b": "[..])));
        }
        to.extend(self.first(from, self.trace).map(|trace| Name::FailureTrace.with(trace)));

        for &(field, name) in self.numbers {
            let Some(bytes) = self.get(from, field) else { continue };
            let number = match name {
                Name::OriginPartition => {
                    Ok(value::partition(bytes).map_err(|why| complain(field, bytes, why))?)
                }
                _ => value::position(bytes),
            };
            match number {
                Ok(Some(number)) => to.push_header(name.with(&number.to_string())),
                Ok(None) => {}
                // Routing does not depend on it, so it stays as it came.
                Err(_) => to.push_header((name_of(field).as_bytes(), Some(bytes))),
            }
        }
        Ok(())
    }
}
