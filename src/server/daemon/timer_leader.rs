//! The thread that serves the timers, on the one router that a consumer group picks as their leader.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::bail;
use tracing::info;

use super::election::Election;
use super::leader_session::LeaderSession;
use super::suspecting::SharedSuspects;
use super::telemetry;
use crate::kafka::logs::throttled;
use crate::kafka::router::{Cluster, Subscription};
use crate::kafka::{clock, lock};
use crate::protocol::ledger::Commit;
use crate::protocol::time::Time;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::Config;
use crate::server::engine::tier::STALLED;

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
    pub fn start(
        config: Arc<Config>,
        catalog: Catalog,
        cluster: Cluster,
        suspects: SharedSuspects,
        instance: Option<&str>,
    ) -> TimerLeader {
        // Reading the index of many timers takes a while.
        let subscription =
            Subscription::new(&cluster.settings, &config.names.timers(), false, instance).patient();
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
            if let Err(error) = lead(&own, &cluster, &suspects, subscription) {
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
        let behind = now.since(shared.behind_since.unwrap_or(now));
        telemetry::timers(&topic, shared.live, behind);
        let outside = (!shared.joined).then(|| format!("{topic} is not in its consumer group"));
        let stalled = (behind > STALLED).then(|| format!("{topic} is over {} s behind", STALLED.as_secs()));
        Ok(outside.or_else(|| shared.trouble.clone()).or(stalled))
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

fn lead(
    shared: &Mutex<Shared>,
    cluster: &Cluster,
    suspects: &SharedSuspects,
    subscription: Subscription,
) -> anyhow::Result<()> {
    let timeout = lock(shared).config.session_timeout();
    let (mut election, mut offset) = (Election::join(subscription, Duration::ZERO, timeout)?, 0);
    let (mut session, mut retry_at, mut refused) = (None, Instant::now(), None);
    while !lock(shared).stopping {
        let changed = election.follow()?;
        offset = election.found.take().map_or(offset, |commit| commit.offset);
        // It commits only to renew its lease. The position that counts is stored with the timers.
        if let Some(commit) = election.begin_commit(Commit { offset, ..Commit::default() }, false, false) {
            election.send_commit(commit)?;
        }
        // Two leaders would fence each other in turn, and neither would get far.
        let (elected, sure) = (election.is_elected(), election.is_sure());
        lock(shared).joined = election.is_joined() && sure;
        if changed {
            info!("{}", if elected { "took the timers" } else { "gave up the timers" });
            let mut shared = lock(shared);
            (session, shared.live, shared.trouble) = (None, 0, None);
            shared.behind_since = elected.then(clock::wall);
        }
        if elected && !sure {
            lock(shared).behind_since.get_or_insert_with(clock::wall);
        }
        if !elected || !sure || Instant::now() < retry_at {
            thread::park_timeout(RETRY);
            continue;
        }
        let (config, catalog, failed) = {
            let shared = lock(shared);
            (shared.config.clone(), shared.catalog.clone(), shared.trouble.is_some())
        };
        // After any failure the index is read again, which also shows whether the last round was stored.
        let begun = session.take().map_or_else(|| LeaderSession::begin(&config, cluster, failed), Ok);
        let outcome =
            begun.and_then(|session| session.round(&config, &catalog, cluster, suspects, &mut refused));
        let mut shared = lock(shared);
        match outcome {
            Ok(next) => {
                (shared.live, shared.behind_since, shared.trouble) = (next.live(), next.behind_since, None);
                (offset, session) = (next.offset(), Some(next));
            }
            Err(error) => {
                throttled!(warn, "the timers wait, and are tried again: {error:#}");
                shared.trouble = Some(format!("the timers wait: {error:#}"));
                shared.behind_since.get_or_insert_with(clock::wall);
                retry_at = Instant::now() + RETRY;
            }
        }
    }
    election.leave();
    Ok(())
}
