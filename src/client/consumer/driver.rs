//! The consumer's one task: it starts calls, and does its part in its group's commits and rebalances.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Notify;
use tokio::time::{Instant, MissedTickBehavior, sleep_until};
use tracing::{info, warn};

use super::attempt::{Attempts, End};
use super::breaker::Breaker;
use super::input::{Outcome, check_read};
use super::lanes::Lanes;
use super::partition::{Job, Partition};
use super::subscriber::Subscriber;
use super::{Consumer, Failure, Message};
use crate::client::Error;
use crate::client::bucket::Bucket;
use crate::kafka::logs::throttled;
use crate::kafka::state::{COMMIT_INTERVAL, GroupAction, GroupEvent, LAST_COMMIT, Membership, Progress};
use crate::kafka::{ConsumerEvent, GroupConsumer, PartitionQueue, Wakeup, clock, lock};

impl Consumer {
    /// Handles records until there is an [error](Consumer::run_until).
    ///
    /// `Ok` means done. An error, a panic or a time-out means retry, unless the [`Failure`] says
    /// otherwise. The calls share one task, so they may borrow, and must not block.
    pub async fn run(self, handler: impl AsyncFn(&Message) -> Result<(), Failure>) -> Result<(), Error> {
        self.run_until(std::future::pending::<()>(), handler).await
    }

    /// Like [`run`](Consumer::run). Once `shutdown` is ready it finishes the calls in progress,
    /// commits, and leaves the group.
    ///
    /// # Errors
    ///
    /// It waits out an outage of Kafka. It stops, with the record uncommitted, where going on could
    /// lose one: a topic is missing or forbidden, a batch is damaged, or the entry tier refuses a record.
    pub async fn run_until(
        self,
        shutdown: impl Future,
        handler: impl AsyncFn(&Message) -> Result<(), Failure>,
    ) -> Result<(), Error> {
        self.check()?;
        let breaker =
            self.breaker.map(|it| Mutex::new(Breaker::new(&self.group, it, self.subscriber.is_some())));
        let (attempts, wake) = (Attempts::new(&self, &handler, breaker.as_ref())?, Arc::new(Notify::new()));
        let mut driver = Driver::new(&self, breaker.as_ref(), &wake)?;
        let (mut calls, mut shutdown) = (FuturesUnordered::new(), pin!(shutdown.map(drop)));
        let mut ticks = tokio::time::interval(COMMIT_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let now = Instant::now();
            // Others have its partitions, and in ordered mode must not be overtaken.
            let group_wait = driver.serve_group(|| calls.clear())?;
            if driver.closed {
                drop(driver.lanes);
                tokio::time::timeout(LAST_COMMIT, driver.consumer.close()).await.ok();
                return driver.ending.unwrap_or(Ok(()));
            }
            let (mut spare, mut ended_at_once) = (None, false);
            for _ in calls.len()..self.concurrency {
                let Some((job, is_probe)) = driver.start(now) else { break };
                let attempts = &attempts;
                let attempt = async move { (attempts.attempt(&job.message, is_probe).await, job) };
                let mut call = match spare.take() {
                    Some(mut call) => {
                        Pin::set(&mut call, attempt);
                        call
                    }
                    None => Box::pin(attempt),
                };
                // A call that never waits is spared the cost of a place among the others.
                match (&mut call).now_or_never() {
                    Some(ended) => {
                        driver.settle(ended, now);
                        (spare, ended_at_once) = (Some(call), true);
                    }
                    None => calls.push(call),
                }
            }
            let next_start = (calls.len() < self.concurrency).then(|| driver.next_start(now)).flatten();
            let wake_at = next_start.into_iter().chain(group_wait.map(|wait| now + wait)).min();
            tokio::task::coop::consume_budget().await;
            tokio::select! {
                biased;
                () = &mut shutdown, if driver.ending.is_none() => driver.end(Ok(())),
                _ = ticks.tick() => {
                    driver.poll_all();
                    self.subscriber.iter().for_each(|subscriber| driver.consult(&**subscriber));
                }
                Some(first) = calls.next() => {
                    let now = Instant::now();
                    let more = std::iter::from_fn(|| calls.next().now_or_never()?);
                    std::iter::once(first).chain(more).for_each(|ended| driver.settle(ended, now));
                }
                () = async {}, if ended_at_once => {}
                () = wake.notified() => {}
                () = async { sleep_until(wake_at.unwrap_or(now)).await }, if wake_at.is_some() => {}
            }
        }
    }
}

struct Driver<'a> {
    lanes: Lanes,
    consumer: GroupConsumer,
    group: Membership,
    /// What it reads and as whom, for errors.
    description: String,
    task: Arc<Notify>,
    wakeup: Wakeup,
    has_joined: bool,
    bucket: Option<Bucket>,
    breaker: Option<&'a Mutex<Breaker>>,
    /// What `run` will return.
    ending: Option<Result<(), Error>>,
    closed: bool,
}

impl<'a> Driver<'a> {
    fn new(
        consumer: &Consumer,
        breaker: Option<&'a Mutex<Breaker>>,
        task: &Arc<Notify>,
    ) -> Result<Self, Error> {
        // A rebalance waits for the calls in progress.
        let poll_interval = (consumer.timeout + Duration::from_secs(300)).as_millis().to_string();
        let defaults = [
            ("max.poll.interval.ms", &*poll_interval),
            // For each partition.
            ("queued.max.messages.kbytes", "1024"),
            ("fetch.max.bytes", "16777216"),
            // A partition that has room again waits for both.
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "100"),
        ];
        let config = consumer.kafka.consumer_config(&consumer.group, &defaults)?;
        let (topics, wakeup) = (consumer.subscription(), Wakeup::new(task));
        let topics: Vec<&str> = topics.iter().map(String::as_str).collect();
        Ok(Driver {
            bucket: consumer.rate_limit.map(Bucket::new).transpose()?,
            breaker,
            lanes: Lanes::new(consumer),
            consumer: GroupConsumer::join(&config, &topics, wakeup.callback()).map_err(Error::of)?,
            group: Membership::new(consumer.timeout + LAST_COMMIT),
            description: format!("{} as the group {}", topics.join(", "), consumer.group),
            task: task.clone(),
            wakeup,
            has_joined: false,
            ending: None,
            closed: false,
        })
    }

    /// When the rate and the breaker allow a call.
    fn allowed_at(&self, now: Instant) -> Option<Instant> {
        let closed = self.breaker.map_or(Some(now), |breaker| lock(breaker).ready_at(now))?;
        Some(self.bucket.as_ref().map_or(closed, |bucket| bucket.ready_at.max(closed)))
    }

    /// A record to handle now, and whether it is the breaker's probe.
    fn start(&mut self, now: Instant) -> Option<(Job, bool)> {
        self.allowed_at(now).filter(|&time| time <= now)?;
        let (is_probe, wants_new) =
            self.breaker.map(lock).map_or((false, false), |it| (it.is_open(), it.wants_new_record()));
        let job = self.lanes.take(now, wants_new).map_err(|error| self.end(Err(error))).ok()??;
        self.bucket.iter_mut().for_each(|bucket| bucket.take(now));
        self.breaker.inspect(|breaker| lock(breaker).start());
        Some((job, is_probe))
    }

    /// When `start` may have something, other than by a record's arrival or a call's end.
    fn next_start(&mut self, now: Instant) -> Option<Instant> {
        match self.allowed_at(now)? {
            later if later > now => Some(later),
            _ => self.lanes.next_due(),
        }
    }

    /// `now` may be from before the call, so no wait counts from it.
    fn settle(&mut self, (end, mut job): (Result<End, Error>, Job), now: Instant) {
        let Some(partition) = self.lanes.owner(&job) else { return };
        partition.running -= 1;
        match end {
            Ok(End::Finished(outcome)) => {
                job.message.input.count(outcome);
                partition.finish(job, now);
            }
            Ok(End::Failed(delay)) => {
                job.message.input.count(Outcome::Retried);
                job.message.tries += 1;
                partition.postpone(job, Instant::now() + delay);
            }
            Ok(End::Waits(delay)) => partition.postpone(job, Instant::now() + delay),
            Err(error) => self.end(Err(error)),
        }
    }

    /// librdkafka takes a poll as a sign of life.
    fn poll_all(&mut self) {
        self.wakeup.raise();
        self.lanes.partitions().for_each(|partition| partition.queue.wakeup.raise());
    }

    fn consult(&mut self, subscriber: &dyn Subscriber) {
        self.lanes.pause(|topic| subscriber.is_paused(topic));
        if let Some(interval) = subscriber.interval(self.group.owned().len()) {
            self.bucket.get_or_insert_with(|| Bucket::every(interval)).change(interval, Instant::now());
        }
        subscriber.observe(self.has_joined, self.breaker.is_some_and(|breaker| lock(breaker).is_down()));
    }

    /// The first error is the one that is returned.
    fn end(&mut self, result: Result<(), Error>) {
        if !matches!(self.ending, Some(Err(_))) {
            self.ending = Some(result);
        }
        self.lanes.partitions().for_each(|partition| partition.draining = true);
        self.group.stop(clock::tick());
        self.wakeup.raise();
    }

    /// Returns how long the group can do without another call, if not for ever.
    fn serve_group(&mut self, mut cancel_calls: impl FnMut()) -> Result<Option<Duration>, Error> {
        let now = clock::tick();
        while let Some(event) = self.wakeup.poll(|| self.consumer.poll()) {
            match event {
                ConsumerEvent::Group(event) => {
                    match &event {
                        GroupEvent::Committed(_, Err(error)) => {
                            throttled!(warn, %error, "a commit failed, and is tried again")
                        }
                        GroupEvent::CommitsRead(_, Err(error)) => {
                            throttled!(warn, %error, "cannot read the group's commits; trying again")
                        }
                        GroupEvent::Lost(_) => warn!("dropped from the group; joining again"),
                        _ => self.has_joined = true,
                    }
                    self.group.handle(event, now);
                    self.follow_group(&mut cancel_calls)?;
                }
                ConsumerEvent::Error(error) | ConsumerEvent::Damaged(_, error) => {
                    check_read(&self.description, error, self.has_joined)?
                }
                ConsumerEvent::Record(partition, fetched) => {
                    let place = format!("partition {partition} offset {}", fetched.offset);
                    return Err(Error::Unavailable(format!("the record at {place} came outside its queue")));
                }
            }
        }
        let draining = self.lanes.partitions().filter(|partition| partition.draining);
        let progress = draining.map(|partition| Progress::of(partition.running > 0, partition.uncommitted));
        let next = self.group.advance(now, || progress.min().unwrap_or(Progress::Done));
        self.follow_group(&mut cancel_calls)?;
        let mut commit_at =
            self.group.commit_time(self.lanes.partitions().any(|partition| partition.uncommitted));
        if commit_at.take_if(|at| *at <= now).is_some() {
            let (id, commits) =
                self.group.begin_commit(self.lanes.partitions().filter_map(Partition::take_checkpoint), now);
            self.consumer.execute(GroupAction::Commit(id, commits)).map_err(Error::of)?;
        }
        Ok(next.into_iter().chain(commit_at).min().map(|next| next.since(now)))
    }

    /// Does the library's part of the group's actions, and passes each on to the consumer.
    fn follow_group(&mut self, cancel_calls: &mut impl FnMut()) -> Result<(), Error> {
        while let Some(action) = self.group.poll_action() {
            match &action {
                GroupAction::Assign(starts) if !starts.is_empty() => {
                    for (of, commit) in starts {
                        let missing = || {
                            Error::Unavailable(format!("cannot read {} partition {}", of.topic, of.partition))
                        };
                        let queue =
                            PartitionQueue::split(&self.consumer, of, &self.task).ok_or_else(missing)?;
                        self.lanes.add(of, queue, commit.as_ref());
                    }
                    let partitions: Vec<_> = starts.iter().map(|(of, _)| (&of.topic, of.partition)).collect();
                    info!(?partitions, "took partitions");
                }
                GroupAction::Drain(partitions) => {
                    self.lanes.partitions().for_each(|it| it.draining |= partitions.contains(&it.name));
                }
                GroupAction::Release { partitions, lost } => {
                    self.lanes.remove(partitions);
                    // Only a deleted topic is lost by itself, and nobody else has that.
                    if *lost && self.group.owned().is_empty() {
                        cancel_calls();
                        self.breaker.inspect(|breaker| lock(breaker).forget_calls(Instant::now()));
                    }
                }
                GroupAction::CommitAgain => self.lanes.partitions().for_each(Partition::commit_again),
                GroupAction::Close => self.closed = true,
                _ => {}
            }
            self.consumer.execute(action).map_err(Error::of)?;
        }
        Ok(())
    }
}
