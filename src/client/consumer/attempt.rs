//! One try at one record: the lease, the handler's call, and the hand-over if that fails.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tracing::{Instrument, debug, field, info_span, warn};

use super::builder::LONGEST;
use super::input::Outcome;
use super::{Consumer, Failure, Message};
use crate::client::deduplicator::{STORE_TIMEOUT, Store};
use crate::client::writer::AsyncWriter;
use crate::client::{Claim, Error};
use crate::kafka::Settings;
use crate::protocol::headers::{Name, value};

/// Between two looks at a lease, a store or a cluster that was not ready.
const RETRY: Duration = Duration::from_millis(500);

pub enum End {
    /// Its offset may be committed.
    Finished(Outcome),
    /// It failed, and is tried again in place.
    Failed(Duration),
    /// The handler was not called.
    Waits(Duration),
}

pub struct Attempts<'a, H> {
    consumer: &'a Consumer,
    handler: &'a H,
    writer: AsyncWriter,
}

impl<'a, H: AsyncFn(&Message) -> Result<(), Failure>> Attempts<'a, H> {
    pub fn new(consumer: &'a Consumer, handler: &'a H) -> Result<Self, Error> {
        // What came compressed may fit the entry tier only so, which the broker must judge.
        let defaults = [
            ("compression.codec", "zstd"),
            ("message.max.bytes", Settings::ANY_SIZE),
            ("batch.size", "65536"),
        ];
        Ok(Attempts {
            consumer,
            handler,
            writer: AsyncWriter::new(consumer.kafka.producer_config(&defaults)?)?,
        })
    }

    pub async fn attempt(&self, message: &Message) -> Result<End, Error> {
        let (result, expired) = match &self.consumer.store {
            // The router makes it a dead letter.
            _ if message.has_expired() => (Err(Failure::retry("expired before it was handled")), true),
            Some(store) => match Box::pin(self.call_once(&**store, message)).await {
                Ok(result) => (result, false),
                Err(end) => return Ok(end),
            },
            None => (self.call(message).await, false),
        };
        let Err(mut failure) = result else { return Ok(End::Finished(Outcome::Done)) };
        let outcome = match &self.consumer.ordered {
            _ if expired => Outcome::Expired,
            _ if !failure.retryable => Outcome::Rejected,
            None => Outcome::Retried,
            Some(delays) => match delays.get(message.tries) {
                Some(&delay) => return Ok(End::Failed(failure.delay.unwrap_or(delay).min(LONGEST))),
                None => {
                    failure.retryable = false;
                    Outcome::Exhausted
                }
            },
        };
        Box::pin(self.hand_over(message, &failure)).await?;
        Ok(End::Finished(outcome))
    }

    async fn call(&self, message: &Message) -> Result<(), Failure> {
        let Message { input, partition, offset, .. } = message;
        let span = info_span!(
            "handle",
            group = input.group,
            topic = input.topic,
            partition,
            offset,
            retry_count = field::Empty,
            traceparent = field::Empty,
        );
        // With tracing's `log` feature, the macro would search the headers for a disabled span too.
        if !span.is_disabled() {
            span.record("retry_count", message.retry_count());
            span.record(
                "traceparent",
                message.header("traceparent").map(|id| field::display(value::escape(id))),
            );
        }
        let (limit, started) = (self.consumer.timeout, Instant::now());
        let call = AssertUnwindSafe(async { (self.handler)(message).await }).catch_unwind();
        let mut call = pin!(call.instrument(span));
        // Only a call that waits needs a timer.
        let result = match (&mut call).now_or_never() {
            Some(result) => Ok(result),
            None => tokio::time::timeout_at((started + limit).into(), call).await,
        };
        input.handler_seconds.record(started.elapsed());
        match result {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => {
                let text =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                Err(Failure::retry(format!("the handler panicked: {}", text.unwrap_or("no message"))))
            }
            Err(_) => Err(Failure::retry(format!("the handler timed out: {limit:?}"))),
        }
    }

    /// The handler's result, or why it was not called.
    async fn call_once(&self, store: &dyn Store, message: &Message) -> Result<Result<(), Failure>, End> {
        let id = message.contract(Name::BusinessId).map(<[u8]>::trim_ascii).filter(|id| !id.is_empty());
        let Some(id) = id else { return Ok(self.call(message).await) };
        // A stored format. A topic has no colon, and the length ends the group.
        let group = &self.consumer.group;
        let key = [format!("{}:{group}:{}:", group.len(), message.topic()).as_bytes(), id].concat();
        let owner = format!("{:032x}", fastrand::u128(..));
        match store.begin(&key, &owner, self.consumer.timeout + 2 * STORE_TIMEOUT).await {
            Ok(Claim::Granted) => {}
            Ok(Claim::Done) => return Err(End::Finished(Outcome::Duplicate)),
            Ok(Claim::Busy) => return Err(End::Waits(RETRY)),
            Err(error) => {
                warn!(%error, "the deduplicator failed, and the record waits");
                // It keeps its place among the calls, so that no more are read meanwhile.
                tokio::time::sleep(2 * RETRY).await;
                return Err(End::Waits(Duration::ZERO));
            }
        }
        let result = self.call(message).await;
        if let Err(error) = store.end(&key, &owner, result.is_ok()).await {
            warn!(%error, "the deduplicator failed, and the lease is left to run out");
        }
        Ok(result)
    }

    async fn hand_over(&self, message: &Message, failure: &Failure) -> Result<(), Error> {
        let record = message.hand_over(failure);
        let stays = |text| format!("{text}. {message:?} stays uncommitted");
        loop {
            match self.writer.write(&self.consumer.kafka.entry_tier, &record).await {
                Ok(()) => break,
                Err(Error::Refused(text)) => return Err(Error::Refused(stays(text))),
                Err(Error::Denied(text)) => return Err(Error::Denied(stays(text))),
                Err(error) => warn!(%error, "a hand-over failed, and is tried again"),
            }
            tokio::time::sleep(RETRY).await;
        }
        debug!(record = ?message, "handed over");
        Ok(())
    }
}
