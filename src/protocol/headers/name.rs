//! The names of the contract's headers.

use crate::protocol::record::{Header, Record};

macro_rules! names {
    ($($variant:ident = $text:literal,)*) => {
        /// A header of the contract.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Name { $($variant,)* }

        impl Name {
            #[cfg(feature = "server")]
            pub(super) const COUNT: usize = [$($text,)*].len();

            #[cfg(feature = "server")]
            pub const ALL: [Name; Name::COUNT] = [$(Name::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Name::$variant => $text,)* }
            }

            pub fn of(name: &[u8]) -> Option<Name> {
                $(if name == $text.as_bytes() { return Some(Name::$variant); })*
                None
            }
        }
    };
}

names! {
    OriginTopic = "origin_topic",
    OriginPartition = "origin_partition",
    OriginOffset = "origin_offset",
    OriginTimestamp = "origin_timestamp",
    OriginGroup = "origin_group",
    BusinessId = "business_id",
    FailureReason = "failure_reason",
    FailureTrace = "failure_trace",
    Retryable = "retryable",
    RetryAfter = "retry_after",
    DeliverAt = "deliver_at",
    DeliverAfter = "deliver_after",
    DelayLevel = "delay_level",
    ExpiresAt = "expires_at",
    TimerId = "timer_id",
    TimerCancel = "timer_cancel",
    RetryCount = "retry_count",
    RetriesLeft = "retries_left",
    FirstFailureTime = "first_failure_time",
    RetryOrigin = "retry_origin",
    ReturnedTo = "returned_to",
    RetryHop = "retry_hop",
    RetrySubscription = "retry_subscription",
    RetryRedrive = "retry_redrive",
    DeadLetterCause = "dead_letter_cause",
    DeadLetterDetail = "dead_letter_detail",
    DeadLetterTime = "dead_letter_time",
    DeadLetterPrefix = "dead_letter_prefix",
}

impl Name {
    pub fn with(self, value: &(impl AsRef<[u8]> + ?Sized)) -> Header<'_> {
        (self.as_str().as_bytes(), Some(value.as_ref()))
    }

    /// The length to which the router cuts this header's value.
    pub fn limit(self) -> usize {
        match self {
            Name::FailureReason => 1024,
            Name::FailureTrace => 8 * 1024,
            _ => usize::MAX,
        }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Enough for the headers that the router usually adds to a copy.
pub(super) const ROOM: usize = 80;

/// A copy without any header of these groups of names, and otherwise untouched.
pub fn without(record: &Record, names: &[&[Name]]) -> Record {
    let mut copy = record.without_headers(ROOM);
    let kept = |(name, _): &Header| {
        !Name::of(name).is_some_and(|name| names.iter().any(|group| group.contains(&name)))
    };
    copy.extend(record.headers().filter(kept));
    copy
}
