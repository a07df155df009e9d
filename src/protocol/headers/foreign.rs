//! Records from other frameworks' dead-letter publishers, put into the router's own words.
//!
//! A framework's headers are removed by name, never by prefix: `x-` and `dead-letter-` are
//! anybody's. Leaving them would make a record grow with each round.

use super::name::ROOM;
use super::{Name, value};
use crate::protocol::record::Record;

/// The names of one framework's headers, after its prefix.
struct Framework {
    prefix: &'static str,
    topic: &'static str,
    numbers: &'static [(&'static str, Name)],
    group: Option<&'static str>,
    /// For each of these three, the first that the record has counts.
    class: &'static [&'static str],
    message: &'static [&'static str],
    trace: &'static [&'static str],
    /// The rest of what it writes.
    unused: &'static [&'static str],
    /// It puts its headers before those that the record already had.
    newest_first: bool,
}

const ORIGINAL_NUMBERS: &[(&str, Name)] = &[
    ("original-partition", Name::OriginPartition),
    ("original-offset", Name::OriginOffset),
    ("original-timestamp", Name::OriginTimestamp),
];
const PLAIN_NUMBERS: &[(&str, Name)] =
    &[("partition", Name::OriginPartition), ("offset", Name::OriginOffset)];

const FRAMEWORKS: [Framework; 5] = [
    // Spring Kafka's DeadLetterPublishingRecoverer. Its outermost exception is its own wrapper.
    Framework {
        prefix: "kafka_dlt-",
        topic: "original-topic",
        numbers: ORIGINAL_NUMBERS,
        group: Some("original-consumer-group"),
        class: &["exception-cause-fqcn", "exception-fqcn", "key-exception-fqcn"],
        message: &["exception-message", "key-exception-message"],
        trace: &["exception-stacktrace", "key-exception-stacktrace"],
        unused: &["original-timestamp-type"],
        newest_first: false,
    },
    // Spring Cloud Stream's Kafka binder.
    Framework {
        prefix: "x-",
        topic: "original-topic",
        numbers: ORIGINAL_NUMBERS,
        group: None,
        class: &["exception-fqcn"],
        message: &["exception-message"],
        trace: &["exception-stacktrace"],
        unused: &["original-timestamp-type"],
        newest_first: false,
    },
    Framework {
        prefix: "__connect.errors.",
        topic: "topic",
        numbers: PLAIN_NUMBERS,
        group: None,
        class: &["exception.class.name"],
        message: &["exception.message"],
        trace: &["exception.stacktrace"],
        unused: &["connector.name", "task.id", "stage", "class.name"],
        newest_first: false,
    },
    Framework {
        prefix: "__streams.errors.",
        topic: "topic",
        numbers: PLAIN_NUMBERS,
        group: None,
        class: &["exception"],
        message: &["message"],
        trace: &["stacktrace"],
        unused: &[],
        newest_first: false,
    },
    // SmallRye Reactive Messaging, as in Quarkus.
    Framework {
        prefix: "dead-letter-",
        topic: "topic",
        numbers: PLAIN_NUMBERS,
        group: None,
        class: &["exception-class-name"],
        message: &["reason"],
        trace: &[],
        unused: &["cause", "cause-class-name"],
        newest_first: true,
    },
];

/// What a framework's headers take the place of.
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
const KEPT_ONCE: [&str; 8] = [
    "deserialization-failure-deserializer",
    "deserialization-failure-topic",
    "deserialization-failure-key",
    "deserialization-failure-reason",
    "deserialization-failure-cause",
    "deserialization-failure-data",
    "deserialization-failure-key-data",
    "deserialization-failure-value-data",
];

pub struct Translation {
    /// With as much as could be read.
    pub record: Record,
    /// A sentence about the first header that could not.
    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "the library only drops these headers"))]
    pub unreadable: Option<String>,
}

/// `None` unless the record has a framework's topic header. Of several frameworks the last counts.
pub fn translate(record: &Record) -> Option<Translation> {
    let writers = record.headers().filter_map(|(name, _)| {
        FRAMEWORKS.iter().find(|framework| framework.field(name) == Some(framework.topic.as_bytes()))
    });
    let mut writers: Vec<&Framework> = writers.collect();
    let latest = *writers.last()?;
    writers.sort_by_key(|framework| framework.prefix);
    writers.dedup_by_key(|framework| framework.prefix);

    let mut own = record.without_headers(ROOM);
    let mut newest = [None; KEPT_ONCE.len()];
    for header @ (name, _) in record.headers() {
        if let Some(index) = KEPT_ONCE.iter().position(|kept| kept.as_bytes() == name) {
            newest[index] = Some(header);
        } else if !Name::of(name).is_some_and(|name| REPLACED.contains(&name))
            && !writers.iter().any(|framework| framework.writes(name))
        {
            own.push_header(header);
        }
    }
    own.extend(newest.into_iter().flatten());
    let unreadable = latest.copy(record, &mut own).err();
    Some(Translation { record: own, unreadable })
}

impl Framework {
    fn field<'a>(&self, name: &'a [u8]) -> Option<&'a [u8]> {
        name.strip_prefix(self.prefix.as_bytes())
    }

    fn writes(&self, name: &[u8]) -> bool {
        let lists = [&[self.topic], self.group.as_slice(), self.class, self.message, self.trace, self.unused];
        let mut fields = lists.into_iter().flatten().chain(self.numbers.iter().map(|(field, _)| field));
        self.field(name).is_some_and(|name| fields.any(|field| field.as_bytes() == name))
    }

    /// A null value counts as none.
    fn get<'a>(&self, record: &'a Record, field: &str) -> Option<&'a [u8]> {
        let mut found = record.headers().filter(|(name, _)| self.field(name) == Some(field.as_bytes()));
        if self.newest_first { found.next() } else { found.last() }?.1
    }

    fn copy(&self, from: &Record, to: &mut Record) -> Result<(), String> {
        let complain =
            |field: &str, bytes: &[u8], why| value::complaint(format!("{}{field}", self.prefix), bytes, why);
        let topic = self.get(from, self.topic).ok_or_else(|| {
            format!("{}{} is null, so the record has no topic to return to.", self.prefix, self.topic)
        })?;
        to.push_header(
            Name::OriginTopic.with(value::topic(topic).map_err(|why| complain(self.topic, topic, why))?),
        );
        to.extend(
            self.group.and_then(|field| self.get(from, field)).map(|group| Name::OriginGroup.with(group)),
        );

        let first = |fields: &[&str]| fields.iter().find_map(|field| self.get(from, field));
        let reason: Vec<&[u8]> = [self.class, self.message].into_iter().filter_map(first).collect();
        if !reason.is_empty() {
            to.push_header(Name::FailureReason.with(&reason.join(&b": "[..])));
        }
        to.extend(first(self.trace).map(|trace| Name::FailureTrace.with(trace)));

        for &(field, name) in self.numbers {
            let Some(bytes) = self.get(from, field) else { continue };
            if let Some(number) = value::position(bytes).map_err(|why| complain(field, bytes, why))? {
                to.push_header(name.with(&number.to_string()));
            }
        }
        Ok(())
    }
}
