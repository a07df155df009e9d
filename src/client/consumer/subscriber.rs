//! What the router adds to a consumer that serves one of its subscriptions. No application sees it.

use std::time::Duration;

use super::{Failure, Message};
use crate::client::StoreError;
use crate::protocol::record::Record;

pub trait Subscriber: Send + Sync {
    /// While it is, no call starts for the topic or its return topic.
    fn is_paused(&self, topic: &str) -> bool;

    /// The least time between two calls, for a consumer that has this many partitions.
    fn interval(&self, partitions: usize) -> Option<Duration>;

    /// The same on each of a record's tries, and different for each record.
    fn id(&self, message: &Message) -> String;

    /// In ordered mode, the wait before the record's next try, if it has one.
    fn wait_in_place(&self, message: &Message, failure: &Failure) -> Option<Duration>;

    /// Completes the record for the entry tier. It `is_last` if its tries in place have run out.
    fn hand_over(&self, message: &Message, record: &Record, is_last: bool) -> Record;

    /// Is told each time that a record waits because the deduplicator has failed.
    fn stall(&self, error: &StoreError);

    /// Is told four times a second whether the consumer has joined its group, and whether its probes fail.
    fn observe(&self, has_joined: bool, is_down: bool);
}
