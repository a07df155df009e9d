//! A store that knows which records are done, and which are being worked on.

use std::time::Duration;

use futures_util::future::BoxFuture;

/// Any error of a [`Deduplicator`]. The record waits, and uses no retry.
pub type StoreError = Box<dyn std::error::Error + Send + Sync>;

/// The answer to [`Deduplicator::claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The caller now has the lease, and handles the record.
    Granted,
    /// Someone else has the lease. The record waits, because they may fail.
    Busy,
    /// It was handled before, and is skipped.
    Done,
}

/// A store for [`Consumer::deduplicate`](super::Consumer::deduplicate), which all of a group's
/// consumers share. A `key` is the group, the topic and the `business_id`; an `owner` is one call
/// of a handler.
pub trait Deduplicator: Send + Sync + 'static {
    /// Atomically gives `owner` a lease that ends by itself, unless the key is leased or done.
    fn claim(
        &self,
        key: &[u8],
        owner: &str,
        lease: Duration,
    ) -> impl Future<Output = Result<Claim, StoreError>> + Send;

    /// The handler succeeded: marks the key as done, whoever has the lease.
    fn complete(&self, key: &[u8]) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// The handler failed: ends the lease, if `owner` still has it.
    fn release(&self, key: &[u8], owner: &str) -> impl Future<Output = Result<(), StoreError>> + Send;
}

/// How long one call to a store may take.
pub(super) const STORE_TIMEOUT: Duration = Duration::from_secs(3);

type Answer<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// A [`Deduplicator`] of any type, with a time limit.
pub(super) trait Store: Send + Sync {
    fn begin<'a>(&'a self, key: &'a [u8], owner: &'a str, lease: Duration) -> Answer<'a, Claim>;
    fn end<'a>(&'a self, key: &'a [u8], owner: &'a str, done: bool) -> Answer<'a, ()>;
}

impl<D: Deduplicator> Store for D {
    fn begin<'a>(&'a self, key: &'a [u8], owner: &'a str, lease: Duration) -> Answer<'a, Claim> {
        limited(self.claim(key, owner, lease))
    }

    fn end<'a>(&'a self, key: &'a [u8], owner: &'a str, done: bool) -> Answer<'a, ()> {
        if done { limited(self.complete(key)) } else { limited(self.release(key, owner)) }
    }
}

fn limited<'a, T>(call: impl Future<Output = Result<T, StoreError>> + Send + 'a) -> Answer<'a, T> {
    Box::pin(async { tokio::time::timeout(STORE_TIMEOUT, call).await? })
}
