//! The thread that serves the timers, on the one router that a consumer group picks as their leader.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use tracing::info;

use super::leader_session::LeaderSession;
use super::telemetry;
use crate::kafka::logs::throttled;
use crate::kafka::router::{Cluster, TierConsumer};
use crate::kafka::state::{ErrorClass, GroupAction, GroupEvent, Membership, Progress};
use crate::kafka::{ConsumerEvent, clock, lock};
use crate::protocol::time::Time;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::Config;

/// After a failure, and between looks at the group while there is nothing else to do.
const RETRY: Duration = Duration::from_millis(500);

pub struct TimerLeader {
    shared: Arc<Mutex<Shared>>,
    thread: JoinHandle<()>,
}

struct Shared {
    config: Arc<Config>,
    catalog: Arc<Catalog>,
    stopping: bool,
    joined: bool,
    live: usize,
    /// Since when its records may be unread, if this router is the leader.
    behind_since: Option<Time>,
    trouble: Option<String>,
}

impl TimerLeader {
    pub fn start(config: Arc<Config>, catalog: Catalog, cluster: Cluster) -> TimerLeader {
        let shared = Arc::new(Mutex::new(Shared {
            config,
            catalog: catalog.into(),
            stopping: false,
            joined: false,
            live: 0,
            behind_since: None,
            trouble: None,
        }));
        let own = shared.clone();
        let thread = thread::spawn(move || {
            if let Err(error) = lead(&own, &cluster) {
                lock(&own).trouble = Some(format!("{error:#}"));
            }
        });
        TimerLeader { shared, thread }
    }

    pub fn update(&self, config: Arc<Config>, catalog: Arc<Catalog>) {
        let mut shared = lock(&self.shared);
        (shared.config, shared.catalog) = (config, catalog);
    }

    /// Sets the metrics, and returns why the router is not ready. Fails if the thread has ended.
    pub fn publish(&self, now: Time) -> anyhow::Result<Option<String>> {
        let (ended, shared) = (self.thread.is_finished(), lock(&self.shared));
        let topic = shared.config.names.timers();
        if ended {
            bail!(
                "the timer leader of {topic} cannot go on: {}",
                shared.trouble.as_deref().unwrap_or("it panicked")
            );
        }
        telemetry::timers(&topic, shared.live, now.since(shared.behind_since.unwrap_or(now)));
        let outside = (!shared.joined).then(|| format!("{topic} is not in its consumer group"));
        Ok(outside.or_else(|| shared.trouble.clone()))
    }

    /// The thread ends once it has stored its round and left the group.
    pub fn stop(self) -> JoinHandle<()> {
        let mut shared = lock(&self.shared);
        shared.stopping = true;
        telemetry::timers(&shared.config.names.timers(), 0, Duration::ZERO);
        self.thread.thread().unpark();
        drop(shared);
        self.thread
    }
}

fn lead(shared: &Mutex<Shared>, cluster: &Cluster) -> anyhow::Result<()> {
    let topic = lock(shared).config.names.timers();
    let (mut consumer, mut group) =
        (TierConsumer::join(&cluster.settings, &topic, false)?, Membership::default());
    let (mut elected, mut session, mut retry_at, mut refused) = (false, None, Instant::now(), None);
    while !lock(shared).stopping {
        let changed = follow(&mut consumer, &mut group)?;
        lock(shared).joined = group.is_joined();
        if changed {
            elected = group.owned().iter().any(|owned| owned.partition == 0);
            info!("{}", if elected { "took the timers" } else { "gave up the timers" });
            let mut shared = lock(shared);
            (session, shared.live, shared.trouble) = (None, 0, None);
            shared.behind_since = elected.then(clock::wall);
        }
        if !elected || Instant::now() < retry_at {
            thread::park_timeout(RETRY);
            continue;
        }
        let (config, catalog) = {
            let shared = lock(shared);
            (shared.config.clone(), shared.catalog.clone())
        };
        // After any failure the index is read again, which also shows whether the last round was stored.
        let begun = session.take().map_or_else(|| LeaderSession::begin(&config, cluster), Ok);
        let outcome = begun.and_then(|session| session.round(&config, &catalog, cluster, &mut refused));
        let mut shared = lock(shared);
        match outcome {
            Ok(next) => {
                (shared.live, shared.behind_since, shared.trouble) = (next.live(), next.behind_since, None);
                session = Some(next);
            }
            Err(error) => {
                throttled!(warn, "the timers wait, and are tried again: {error:#}");
                shared.trouble = Some(format!("the timers wait: {error:#}"));
                shared.behind_since.get_or_insert_with(clock::wall);
                retry_at = Instant::now() + RETRY;
            }
        }
    }
    consumer.close().blocking_recv().ok();
    Ok(())
}

/// Serves the group, whose records it does not read. Returns whether partition 0 has come or gone.
fn follow(consumer: &mut TierConsumer, group: &mut Membership) -> anyhow::Result<bool> {
    let mut changed = false;
    loop {
        // Each round is stored before the next begins, so there is never work to wait for.
        group.advance(clock::tick(), || Progress::Done);
        while let Some(action) = group.poll_action() {
            changed |= match &action {
                GroupAction::Assign(starts) => starts.iter().any(|(of, _)| of.partition == 0),
                GroupAction::Release { partitions, .. } => partitions.iter().any(|of| of.partition == 0),
                _ => false,
            };
            consumer.execute(action)?;
        }
        match consumer.poll() {
            None => return Ok(changed),
            Some(ConsumerEvent::Group(event)) => {
                if let GroupEvent::CommitsRead(_, Err(error)) = &event {
                    throttled!(warn, "cannot take the timers, and tries again: {error}");
                }
                group.handle(event, clock::tick());
            }
            Some(ConsumerEvent::Record(partition, _)) => consumer.pause(partition),
            Some(ConsumerEvent::Error(error)) => ensure!(error.class != ErrorClass::Fatal, error),
        }
    }
}
