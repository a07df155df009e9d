//! One subscription's thread: it runs the library's consumer with a call as the handler, and starts again after an error.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug, error_span, info};

use super::caller::{BODY_TIMEOUT, Caller};
use super::standing::Standing;
use crate::client::{Consumer, Failure, Kafka, Message, RedisDeduplicator, StoreError, Subscriber};
use crate::kafka::logs::throttled;
use crate::kafka::router::{Cluster, GroupReader};
use crate::kafka::{clock, off_thread};
use crate::protocol::headers::Name;
use crate::protocol::record::Record;
use crate::protocol::scope::Scope;
use crate::protocol::subscription::State;
use crate::server::engine::config::{Config, Names, Start, Subscription};
use crate::server::engine::holds::Holds;
use crate::server::engine::subscription::{Read, wait_in_place};
use crate::server::ops::subscriptions::lag;

const RESTART: Duration = Duration::from_secs(3);
const LAG_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// What all subscriptions share.
#[derive(Clone)]
pub struct Surroundings {
    pub cluster: Cluster,
    /// For the policies, which change without a restart.
    pub config: watch::Receiver<Arc<Config>>,
    pub holds: watch::Receiver<Arc<Holds>>,
}

pub struct Serving {
    subscription: Subscription,
    names: Names,
    entry: String,
    around: Surroundings,
    standing: Arc<Standing>,
    /// Of all its topics and return topics.
    partitions: AtomicUsize,
}

impl Serving {
    pub fn new(
        subscription: &Subscription,
        config: &Config,
        around: &Surroundings,
        standing: &Arc<Standing>,
    ) -> Arc<Serving> {
        Arc::new(Serving {
            subscription: subscription.clone(),
            names: config.names.clone(),
            entry: config.entry_topic(),
            around: around.clone(),
            standing: standing.clone(),
            partitions: 0.into(),
        })
    }

    /// Returns after `stop`, once its calls have ended and are committed.
    pub fn run(self: Arc<Self>, stop: &CancellationToken) {
        // At this level, every line of the log says whose it is.
        let span = error_span!("subscription", group = self.subscription.group);
        while !stop.is_cancelled() {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
                let result = runtime.block_on(self.serve(stop).instrument(span.clone()));
                // A look-up of the service's name may still be waiting.
                runtime.shutdown_background();
                result
            });
            if let Err(error) = result {
                span.in_scope(|| self.standing.fail(format!("{error:#}")));
                for _ in (0..100).take_while(|_| !stop.is_cancelled()) {
                    std::thread::sleep(RESTART / 100);
                }
            }
        }
    }

    async fn serve(self: &Arc<Self>, stop: &CancellationToken) -> anyhow::Result<()> {
        let reader = GroupReader::new(&self.around.cluster.settings, &self.subscription.group)?;
        let (this, own) = (self.clone(), reader.clone());
        let span = tracing::Span::current();
        let prepared =
            stop.run_until_cancelled(off_thread(move || span.in_scope(|| this.prepare(&own)))).await;
        let Some(()) = prepared.transpose()? else { return Ok(()) };
        let caller = Caller::new(&self.subscription)?;
        let call = async |message: &Message| {
            let max_delay = self.around.config.borrow().max_delay;
            let (call, result) = caller.call(&self.read(message), message.retry_count(), max_delay).await;
            debug!(record = ?message, done = result.is_ok(), "posted");
            self.standing.count(call);
            result
        };
        let measure = async {
            loop {
                let (this, reader) = (self.clone(), reader.clone());
                tokio::task::spawn_blocking(move || this.measure(&reader)).await.ok();
                tokio::time::sleep(LAG_INTERVAL).await;
            }
        };
        tokio::select! {
            result = self.consumer()?.run_until(stop.cancelled(), call) => Ok(result?),
            never = measure => never,
        }
    }

    /// Sees that the topics exist, and fixes where a new group starts. The consumer reads any partition
    /// without a commit from its beginning, so one that is added later loses nothing.
    fn prepare(&self, reader: &GroupReader) -> anyhow::Result<()> {
        let Subscription { group, topics, start, .. } = &self.subscription;
        let (cluster, mut partitions) = (&self.around.cluster, 0);
        for topic in topics {
            let count = cluster.partitions(topic)?;
            ensure!(count > 0, "{topic} does not exist or may not be seen");
            if *start == Start::Latest && reader.start_at_end(topic)? {
                info!(topic, "the group is new to this topic, and starts at its end");
            }
            partitions += count;
        }
        for topic in topics.iter().map(|topic| self.names.return_topic(group, topic)) {
            let count = cluster.partitions(&topic)?;
            ensure!(
                count > 0,
                "{topic} does not exist or may not be seen; create it with `retry-router setup`"
            );
            partitions += count;
        }
        self.partitions.store(partitions, Relaxed);
        Ok(())
    }

    fn consumer(self: &Arc<Self>) -> anyhow::Result<Consumer> {
        let Subscription { group, topics, concurrency, timeout, stop_after, .. } = &self.subscription;
        let kafka = Kafka::of_router(self.around.cluster.settings.clone(), self.entry.clone());
        let mut consumer = Consumer::new(&kafka, group, topics)
            .return_to(self.names.return_topic(group, "{origin}"))
            .concurrency(*concurrency)
            // The call has its own deadlines, which must come first.
            .timeout(*timeout + 2 * BODY_TIMEOUT)
            .serving(self.clone());
        if self.subscription.ordered {
            consumer = consumer.ordered([]);
        }
        if *stop_after > 0 {
            consumer = consumer.circuit_breaker(*stop_after, PROBE_INTERVAL);
        }
        if let Some(url) = &self.subscription.deduplicate {
            let store = RedisDeduplicator::new(url.expose(), self.subscription.deduplicate_for);
            consumer = consumer.deduplicate(store.context("`deduplicate`")?);
        }
        Ok(consumer)
    }

    fn measure(&self, reader: &GroupReader) {
        let each = self.subscription.topics.iter().map(|topic| {
            let found = lag(reader, &self.around.cluster, &self.subscription, topic, &self.names).ok()?;
            self.standing.lag(topic, found.records);
            Some(found.partitions)
        });
        each.sum::<Option<usize>>().inspect(|&all| self.partitions.store(all, Relaxed));
    }

    fn read<'a>(&'a self, message: &'a Message) -> Read<'a> {
        let ((topic, timestamp, record), group) = (message.as_read(), &self.subscription.group);
        let (origin, partition, offset) = (message.topic(), message.partition(), message.offset());
        Read { group, origin, topic, partition, offset, timestamp, record }
    }
}

impl Subscriber for Serving {
    fn is_paused(&self, topic: &str) -> bool {
        let scope = Scope::new(topic, Some(&self.subscription.group));
        self.around.holds.borrow().pause(&scope, clock::wall()).is_some()
    }

    fn interval(&self, owned: usize) -> Option<Duration> {
        let share = owned.max(1) as f64 / self.partitions.load(Relaxed).max(owned).max(1) as f64;
        self.subscription.max_rate.map(|rate| Duration::from_secs_f64((rate * share).recip()))
    }

    fn id(&self, message: &Message) -> String {
        self.read(message).identity().id
    }

    fn wait_in_place(&self, message: &Message, failure: &Failure) -> Option<Duration> {
        let mut failed = Record::new(None, None, 0);
        failed.extend([
            Name::OriginGroup.with(&self.subscription.group),
            Name::FailureReason.with(failure.reason()),
        ]);
        let config = self.around.config.borrow().clone();
        let wait = wait_in_place(
            config.policies.of(message.topic(), &failed),
            message.retry_count(),
            fastrand::f64(),
        )?;
        let (retry_count, delay) = (message.retry_count(), failure.delay().unwrap_or(wait));
        throttled!(info, record = ?message, retry_count, ?delay, "a record failed, and its key waits");
        Some(wait)
    }

    fn hand_over(&self, message: &Message, record: &Record, is_last: bool) -> Record {
        let return_topic = self.names.return_topic(&self.subscription.group, message.topic());
        self.read(message).mark(record, &return_topic, is_last.then(|| message.retry_count()))
    }

    fn stall(&self, error: &StoreError) {
        self.standing.fail(format!("the Redis of `deduplicate` fails: {error}"));
    }

    fn observe(&self, has_joined: bool, is_down: bool) {
        let state = if self.subscription.topics.iter().all(|topic| self.is_paused(topic)) {
            State::Paused
        } else if is_down {
            State::Down
        } else {
            State::Running
        };
        if has_joined {
            self.standing.set(state);
        }
    }
}
