//! A record's id and its place in its topic, which stay the same on every try.

use ring::digest::{SHA256, digest};

use crate::protocol::headers::{self, Contract, Name, value};
use crate::protocol::record::Record;
use crate::protocol::subscription::Mark;
use crate::protocol::time::Time;

/// A record, and where a subscription has read it.
#[derive(Clone, Copy)]
pub struct Read<'a> {
    pub group: &'a str,
    /// The topic that the subscription names.
    pub origin: &'a str,
    /// That, or its return topic.
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<Time>,
    pub record: &'a Record,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Identity {
    pub id: String,
    /// In its origin. A record that an application wrote to a tier may have no place there.
    pub partition: Option<u64>,
    pub offset: Option<u64>,
    pub timestamp: Option<Time>,
}

impl Read<'_> {
    /// Headers count only on the return topic. Anyone who writes to the origin could give two records one id.
    pub fn identity(&self) -> Identity {
        if self.topic == self.origin {
            let (partition, offset) = (self.partition.try_into().ok(), self.offset.try_into().ok());
            return Identity { id: self.own_id(), partition, offset, timestamp: self.timestamp };
        }
        let headers = Contract::of(self.record);
        let number = |name| value::position(headers.bytes(name)?).ok()?;
        let mark = headers.mark().filter(|mark| mark.return_topic == self.topic);
        Identity {
            id: mark.map_or_else(|| self.own_id(), |mark| mark.id.to_owned()),
            partition: number(Name::OriginPartition),
            offset: number(Name::OriginOffset),
            timestamp: number(Name::OriginTimestamp).map(|ms| Time(ms as i64)),
        }
    }

    /// Makes the library's hand-over of this record one that returns to `return_topic`, and keeps its identity.
    pub fn mark(&self, hand_over: &Record, return_topic: &str, last_count: Option<u64>) -> Record {
        use Name::*;
        let Identity { id, partition, offset, timestamp } = self.identity();
        let added = [
            (OriginTopic, Some(self.origin.to_owned())),
            (OriginPartition, partition.map(|it| it.to_string())),
            (OriginOffset, offset.map(|it| it.to_string())),
            (OriginTimestamp, timestamp.map(|it| it.0.to_string())),
            (
                RetrySubscription,
                Some(Mark { return_topic, id: &id, is_last: last_count.is_some() }.to_string()),
            ),
        ];
        let count: &[Name] = if last_count.is_some() { &[RetryCount] } else { &[] };
        let mut record = headers::without(hand_over, &[&added.each_ref().map(|(name, _)| *name), count]);
        record.extend(added.iter().filter_map(|(name, value)| Some(name.with(value.as_ref()?))));
        record.extend(last_count.map(|count| count.to_string()).iter().map(|count| RetryCount.with(count)));
        record
    }

    /// Services store these, so it must never change. The timestamp tells apart the records of a topic that was made again.
    fn own_id(&self) -> String {
        let Read { group, topic, partition, offset, .. } = self;
        let place =
            format!("{group} {topic} {partition} {offset} {}", self.timestamp.map_or(-1, |time| time.0));
        let hash = digest(&SHA256, place.as_bytes());
        format!("msg_{:032x}", u128::from_be_bytes(*hash.as_ref().first_chunk().expect("it has 32 bytes")))
    }
}
