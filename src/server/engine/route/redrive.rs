//! Turns a dead letter into a record that enters the entry tier due now, with all its retries.

use super::{Entry, admit};
use crate::protocol::headers::{self, Contract, Name, foreign, trip, value};
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::Config;

#[derive(Default)]
pub struct RedriveOptions {
    pub drop_expiry: bool,
    /// Another origin.
    pub to: Option<String>,
    /// Another value.
    pub value: Option<Vec<u8>>,
}

impl RedriveOptions {
    pub fn is_repair(&self) -> bool {
        self.to.is_some() || self.value.is_some()
    }

    /// The error says why the router would make it a dead letter again.
    pub fn apply(&self, dead: &Record, config: &Config, now: Time) -> Result<Record, String> {
        use Name::*;
        let mut dropped = vec![trip::COUNT, trip::TIMING, trip::DEAD_LETTER, &[Retryable, RetryHop, TimerId]];
        // A cancel keeps its header, and so is refused.
        let arms = Contract::of(dead).read(TimerCancel, value::boolean) == Ok(Some(false));
        dropped.extend(arms.then_some(&[TimerCancel][..]));
        dropped.extend(self.drop_expiry.then_some(&[ExpiresAt][..]));
        if self.to.is_some() {
            dropped.extend([&[OriginTopic, OriginPartition, OriginOffset, RetrySubscription], trip::RETURN]);
        }
        // Its framework's headers would tell of its place in the old origin.
        let translated = self.to.as_ref().and_then(|_| foreign::translate(dead));
        let dead = translated.as_ref().map_or(dead, |foreign| &foreign.record);
        // Another topic's consumers would skip it as another group's retry.
        let origin = Contract::of(dead).bytes(OriginTopic).map(<[u8]>::trim_ascii);
        let moved = origin.zip(self.to.as_ref()).is_some_and(|(origin, to)| origin != to.as_bytes());
        dropped.extend(moved.then_some(&[OriginGroup][..]));
        let kept = headers::without(dead, &dropped);
        let mut record = match &self.value {
            Some(value) => foreign::without_unread_payload(&kept).with_content(kept.key(), Some(value)),
            None => kept,
        };
        record.extend(self.to.iter().map(|to| OriginTopic.with(to)));
        record.push_header(DeliverAfter.with("0s"));

        let entry = Entry::now(config, now);
        let routed = admit(&record, entry, config, &Catalog::default(), now);
        match routed.cause.and(Contract::of(&routed.record).bytes(DeadLetterDetail)) {
            Some(detail) => Err(String::from_utf8_lossy(detail).into_owned()),
            None => Ok(record),
        }
    }
}
