//! Leases and marks as Redis keys that expire.

use std::time::Duration;

use redis::aio::{ConnectionManager, ConnectionManagerConfig};

use super::{Claim, Deduplicator, Error, StoreError};
use crate::protocol::time::millis;

/// The prefix and the mark are a stored format.
const PREFIX: &[u8] = b"retry-router:";
const DONE: &str = "done";
const RELEASE: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";

/// A [`Deduplicator`] on Redis 7 or later. It needs the feature `redis`.
///
/// ```no_run
/// # use std::time::Duration;
/// # use retry_router::client::{Consumer, Error, Kafka, RedisDeduplicator};
/// # async fn example(kafka: Kafka) -> Result<(), Error> {
/// let store = RedisDeduplicator::new("redis://localhost", Duration::from_secs(7 * 86_400))?;
/// let consumer = Consumer::new(&kafka, "billing", ["orders"]).deduplicate(store);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisDeduplicator {
    connection: ConnectionManager,
    remember: Duration,
}

impl RedisDeduplicator {
    /// It connects when it is first used, and again as needed. A record counts as done for `remember`.
    /// Call it within a Tokio runtime.
    pub fn new(url: &str, remember: Duration) -> Result<RedisDeduplicator, Error> {
        if remember.is_zero() {
            return Err(Error::Invalid("a deduplicator must remember for some time".into()));
        }
        let config = ConnectionManagerConfig::new().set_number_of_retries(0);
        let connection = redis::Client::open(url)
            .and_then(|client| ConnectionManager::new_lazy_with_config(client, config))
            .map_err(|error| Error::Invalid(format!("the Redis URL does not work: {error}")))?;
        // Redis refuses an expiry that overflows.
        Ok(RedisDeduplicator { connection, remember: remember.min(Duration::from_secs(u32::MAX.into())) })
    }
}

fn set(key: &[u8], value: &str, expiry: Duration) -> redis::Cmd {
    redis::cmd("SET").arg([PREFIX, key].concat()).arg(value).arg("PX").arg(millis(expiry)).take()
}

impl Deduplicator for RedisDeduplicator {
    async fn claim(&self, key: &[u8], owner: &str, lease: Duration) -> Result<Claim, StoreError> {
        let before: Option<String> =
            set(key, owner, lease).arg("NX").arg("GET").query_async(&mut self.connection.clone()).await?;
        Ok(match before.as_deref() {
            None => Claim::Granted,
            Some(DONE) => Claim::Done,
            Some(_) => Claim::Busy,
        })
    }

    async fn complete(&self, key: &[u8]) -> Result<(), StoreError> {
        Ok(set(key, DONE, self.remember).exec_async(&mut self.connection.clone()).await?)
    }

    async fn release(&self, key: &[u8], owner: &str) -> Result<(), StoreError> {
        let mut command = redis::cmd("EVAL");
        command.arg(RELEASE).arg(1).arg([PREFIX, key].concat()).arg(owner);
        Ok(command.exec_async(&mut self.connection.clone()).await?)
    }
}
