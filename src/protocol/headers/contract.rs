//! A record's headers as the router reads and tidies them.

use std::borrow::Cow;

use super::exception::{cut, exception};
use super::name::ROOM;
use super::{Name, value};
use crate::protocol::record::Record;
use crate::protocol::subscription::Mark;

/// Why a record is a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Exhausted,
    Rejected,
    Expired,
    Malformed,
    ForbiddenOrigin,
    Undeliverable,
}

impl Cause {
    pub const ALL: [Cause; 6] = [
        Cause::Exhausted,
        Cause::Rejected,
        Cause::Expired,
        Cause::Malformed,
        Cause::ForbiddenOrigin,
        Cause::Undeliverable,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Cause::Exhausted => "exhausted",
            Cause::Rejected => "rejected",
            Cause::Expired => "expired",
            Cause::Malformed => "malformed",
            Cause::ForbiddenOrigin => "forbidden_origin",
            Cause::Undeliverable => "undeliverable",
        }
    }
}

/// A record's contract headers. Of repeated ones the last counts.
pub struct Contract<'a> {
    pub record: &'a Record,
    last: [Option<Found<'a>>; Name::COUNT],
    /// Whether it has headers of other names too.
    pub has_others: bool,
}

#[derive(Clone, Copy)]
struct Found<'a> {
    index: usize,
    value: Option<&'a [u8]>,
}

impl<'a> Contract<'a> {
    pub fn of(record: &'a Record) -> Contract<'a> {
        let mut contract = Contract { record, last: [None; Name::COUNT], has_others: false };
        for (index, (name, value)) in record.headers().enumerate() {
            match Name::of(name) {
                Some(name) => contract.last[name as usize] = Some(Found { index, value }),
                None => contract.has_others = true,
            }
        }
        contract
    }

    pub fn has(&self, name: Name) -> bool {
        self.last[name as usize].is_some()
    }

    /// The header's value, unless it is absent or null.
    pub fn bytes(&self, name: Name) -> Option<&'a [u8]> {
        self.last[name as usize]?.value
    }

    /// Reads a header that routing depends on. The error is a sentence for `dead_letter_detail`.
    pub fn read<T>(
        &self,
        name: Name,
        parse: impl FnOnce(&'a [u8]) -> Result<T, &'static str>,
    ) -> Result<Option<T>, String> {
        match self.last[name as usize].map(|found| found.value) {
            None => Ok(None),
            Some(None) => Err(format!("{name} is null; give it a value or leave it out.")),
            Some(Some(bytes)) => parse(bytes).map(Some).map_err(|why| value::complaint(name, bytes, why)),
        }
    }

    /// The group that it failed in, as [`value::group`] reads it.
    pub fn group(&self) -> Option<Cow<'a, str>> {
        value::group(self.bytes(Name::OriginGroup)?)
    }

    /// Its origin, as written. An application that read it from a return topic names that topic instead.
    pub fn owner(&self) -> Option<&'a [u8]> {
        let topic = |name| self.bytes(name).map(<[u8]>::trim_ascii);
        let has_returned = topic(Name::ReturnedTo).is_some_and(|to| Some(to) == topic(Name::OriginTopic));
        topic(Name::RetryOrigin).filter(|_| has_returned).or(topic(Name::OriginTopic))
    }

    /// What a subscription has noted on it, if that can be read.
    pub fn mark(&self) -> Option<Mark<'a>> {
        Mark::parse(self.bytes(Name::RetrySubscription)?)
    }

    /// The kind of its failure, if it gives a reason or a trace.
    pub fn exception(&self) -> Option<String> {
        exception(self.bytes(Name::FailureReason), self.bytes(Name::FailureTrace))
    }

    /// A copy without the `dropped` headers, and with every other contract header once and cut
    /// to its limit. This is what keeps a record from growing with each round.
    pub fn tidy(&self, dropped: impl Fn(Name) -> bool) -> Record {
        let mut tidy = self.record.without_headers(ROOM);
        for (index, (raw, value)) in self.record.headers().enumerate() {
            match Name::of(raw) {
                None => tidy.push_header((raw, value)),
                Some(name) if dropped(name) || !self.is_last(name, index) => {}
                Some(name) => tidy.push_header((raw, value.map(|it| cut(it, name.limit())).as_deref())),
            }
        }
        tidy
    }

    /// A copy without the last header of this name, and otherwise untouched.
    pub fn without_last(&self, name: Name) -> Record {
        let mut copy = self.record.without_headers(0);
        let kept = self.record.headers().enumerate();
        copy.extend(kept.filter(|&(i, _)| !self.is_last(name, i)).map(|(_, header)| header));
        copy
    }

    fn is_last(&self, name: Name, index: usize) -> bool {
        self.last[name as usize].is_some_and(|found| found.index == index)
    }
}
