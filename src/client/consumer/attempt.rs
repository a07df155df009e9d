//! One try at one record: the lease, the handler's call, and the hand-over if that fails.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tracing::{Instrument, Span, debug, field, info_span, warn};

use super::breaker::Breaker;
use super::input::Outcome;
use super::message::Blame;
use super::{Consumer, Failure, Message};
use crate::client::deduplicator::{STORE_TIMEOUT, Store};
use crate::client::writer::AsyncWriter;
use crate::client::{Claim, Error};
use crate::kafka::{Settings, lock};
use crate::protocol::headers::{Name, value};
use crate::protocol::time::LONGEST_IN_PLACE;

/// Between two looks at a lease, a store or a cluster that was not ready.
const RETRY: Duration = Duration::from_millis(500);
/// Excused records wait in memory, and would otherwise hold up their partition long after an outage.
const LONGEST_EXCUSED: Duration = Duration::from_secs(60);

pub enum End {
    /// Its offset may be committed.
    Finished(Outcome),
    /// It failed, and is tried again in place.
    Failed(Duration),
    /// It uses no retry: the handler was not called, or the breaker excuses its failure.
    Waits(Duration),
}

pub struct Attempts<'a, H> {
    consumer: &'a Consumer,
    handler: &'a H,
    writer: AsyncWriter,
    breaker: Option<&'a Mutex<Breaker>>,
}

impl<'a, H: AsyncFn(&Message) -> Result<(), Failure>> Attempts<'a, H> {
    pub fn new(
        consumer: &'a Consumer,
        handler: &'a H,
        breaker: Option<&'a Mutex<Breaker>>,
    ) -> Result<Self, Error> {
        // What came compressed may fit the entry tier only so, which the broker must judge.
        let defaults = [
            ("compression.codec", "zstd"),
            ("message.max.bytes", Settings::ANY_SIZE),
            ("batch.size", "65536"),
        ];
        Ok(Attempts {
            consumer,
            handler,
            breaker,
            writer: AsyncWriter::new(consumer.kafka.producer_config(&defaults)?)?,
        })
    }

    pub async fn attempt(&self, message: &Message, is_probe: bool) -> Result<End, Error> {
        let tell_breaker = |succeeded| {
            self.breaker.inspect(|it| lock(it).end(is_probe, succeeded, Instant::now().into()));
        };
        if message.has_expired() {
            tell_breaker(None);
            // The router makes it a dead letter.
            let failure = Failure::retry("expired before it was handled");
            return Box::pin(self.hand_over(message, failure, Outcome::Expired)).await;
        }
        let result = match &self.consumer.store {
            Some(store) => Box::pin(self.call_once(&**store, message)).await,
            None => Ok(self.call(message).await),
        };
        let failure = match result {
            Ok(Ok(())) => {
                tell_breaker(Some(true));
                return Ok(End::Finished(Outcome::Done));
            }
            Ok(Err(failure)) => failure,
            Err(end) => {
                tell_breaker(None);
                return Ok(end);
            }
        };
        match (self.breaker, &self.consumer.subscriber) {
            (Some(breaker), Some(subscriber)) if failure.retryable => {
                if lock(breaker).excuses(
                    is_probe,
                    failure.blame,
                    subscriber.id(message),
                    Instant::now().into(),
                ) {
                    let usual = if failure.blame == Blame::Connection { RETRY } else { Duration::ZERO };
                    return Ok(End::Waits(failure.delay.unwrap_or(usual).min(LONGEST_EXCUSED)));
                }
            }
            _ => tell_breaker(failure.retryable.then_some(false)),
        }
        let outcome = match &self.consumer.ordered {
            _ if !failure.retryable => Outcome::Rejected,
            None => Outcome::Retried,
            Some(delays) => {
                let next = match &self.consumer.subscriber {
                    Some(subscriber) => subscriber.wait_in_place(message, &failure),
                    None => delays.get(message.tries).copied(),
                };
                match next {
                    Some(delay) => {
                        return Ok(End::Failed(failure.delay.unwrap_or(delay).min(LONGEST_IN_PLACE)));
                    }
                    None => Outcome::Exhausted,
                }
            }
        };
        Box::pin(self.hand_over(message, failure, outcome)).await
    }

    async fn call(&self, message: &Message) -> Result<(), Failure> {
        let input = &message.input;
        // The router exports no spans, so one for each call would only cost it time.
        let span = if self.consumer.subscriber.is_some() { Span::none() } else { span(message) };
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
        let own = self.consumer.subscriber.as_ref().filter(|_| id.is_none()).map(|it| it.id(message));
        let Some(id) = id.or(own.as_ref().map(String::as_bytes)) else { return Ok(self.call(message).await) };
        // A stored format. A topic has no colon, and the length ends the group.
        let group = &self.consumer.group;
        let key = [format!("{}:{group}:{}:", group.len(), message.topic()).as_bytes(), id].concat();
        let owner = format!("{:032x}", fastrand::u128(..));
        match store.begin(&key, &owner, self.consumer.timeout + 2 * STORE_TIMEOUT).await {
            Ok(Claim::Granted) => {}
            Ok(Claim::Done) => return Err(End::Finished(Outcome::Duplicate)),
            Ok(Claim::Busy) => return Err(End::Waits(RETRY)),
            Err(error) => {
                match &self.consumer.subscriber {
                    Some(subscriber) => subscriber.stall(&error),
                    None => warn!(%error, "the deduplicator failed, and the record waits"),
                }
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

    async fn hand_over(
        &self,
        message: &Message,
        mut failure: Failure,
        outcome: Outcome,
    ) -> Result<End, Error> {
        let is_last = outcome == Outcome::Exhausted;
        let record = match &self.consumer.subscriber {
            Some(subscriber) => subscriber.hand_over(message, &message.hand_over(&failure), is_last),
            None => {
                failure.retryable &= !is_last;
                message.hand_over(&failure)
            }
        };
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
        Ok(End::Finished(outcome))
    }
}

fn span(message: &Message) -> Span {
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
        span.record("traceparent", message.header("traceparent").map(|id| field::display(value::escape(id))));
    }
    span
}
