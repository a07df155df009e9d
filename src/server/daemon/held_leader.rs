//! The thread that serves the held topic, on the one router that a consumer group picks.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::bail;
use tracing::{debug, info};

use super::breaking::Publisher;
use super::election::Election;
use super::held_session::HeldSession;
use super::telemetry;
use crate::kafka::logs::throttled;
use crate::kafka::router::{Cluster, Subscription};
use crate::kafka::state::LAST_COMMIT;
use crate::kafka::{clock, lock};
use crate::protocol::breaker::Permit;
use crate::protocol::held::Index;
use crate::protocol::scope::Scope;
use crate::protocol::time::Time;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::Config;
use crate::server::engine::held::Conditions;
use crate::server::engine::holds::Holds;
use crate::server::engine::route::HeldTopic;

/// After a failure, and between looks at the group while there is nothing else to do.
const RETRY: Duration = Duration::from_millis(500);
/// How long a leader may take to show that it can read and commit. It is looked for less often after that.
const STARTING: Duration = Duration::from_secs(15);
/// How long a stop waits for the last commit.
const STOPPING: Duration = Duration::from_secs(3);

pub struct HeldLeader {
    shared: Arc<Mutex<Shared>>,
    thread: JoinHandle<()>,
    started: Instant,
}

/// What the leader goes by.
#[derive(Clone)]
pub struct Surroundings {
    pub config: Arc<Config>,
    pub catalog: Arc<Catalog>,
    pub holds: Arc<Holds>,
    pub retention: Option<Duration>,
}

struct Shared {
    around: Surroundings,
    permits: Vec<(Scope, Permit)>,
    stopping: bool,
    /// The group has a leader's commit, so records that are written to the topic will leave it again.
    is_served: bool,
    records: u64,
    failing_since: Option<Time>,
    fatal: Option<String>,
}

impl Surroundings {
    /// If not, what the topic has goes back to the tiers.
    fn is_wanted(&self) -> bool {
        let facts = self.catalog.get(&self.config.names.held());
        self.config.topics.held && facts.is_some_and(|(_, facts)| !facts.compacted)
    }

    fn conditions(&self) -> Conditions {
        let Surroundings { config, holds, retention, .. } = self;
        let now = clock::wall();
        let in_force = if self.is_wanted() { holds.in_force(config, now) } else { Default::default() };
        Conditions { in_force, retention: *retention, pause_wait: config.table.pause_wait(), now }
    }
}

impl HeldLeader {
    pub fn start(
        around: Surroundings,
        cluster: Cluster,
        publisher: Publisher,
        instance: Option<&str>,
    ) -> HeldLeader {
        let topic = around.config.names.held();
        let subscription = Subscription::new(&cluster.settings, &topic, false, instance).patient();
        let shared = Arc::new(Mutex::new(Shared {
            around,
            permits: Vec::new(),
            stopping: false,
            is_served: false,
            records: 0,
            failing_since: None,
            fatal: None,
        }));
        let (own, own_cluster) = (shared.clone(), cluster.clone());
        thread::spawn(move || await_leader(&own, &own_cluster, &topic));
        let own = shared.clone();
        let thread = thread::spawn(move || {
            if let Err(error) = lead(&own, &cluster, &publisher, subscription) {
                lock(&own).fatal = Some(format!("{error:#}"));
            }
        });
        HeldLeader { shared, thread, started: Instant::now() }
    }

    pub fn permit(&self, scope: Scope, permit: Permit) {
        lock(&self.shared).permits.push((scope, permit));
    }

    /// Sets the metrics, and says whether records can wait in the topic. Fails if the thread has ended.
    pub fn update(&self, around: Surroundings, now: Time) -> anyhow::Result<HeldTopic> {
        let (ended, mut shared) = (self.thread.is_finished(), lock(&self.shared));
        let topic = around.config.names.held();
        if ended {
            bail!(
                "the consumer of {topic} cannot go on: {}",
                shared.fatal.as_deref().unwrap_or("it panicked")
            );
        }
        telemetry::held_topic(&topic, shared.records, now.since(shared.failing_since.unwrap_or(now)));
        shared.around = around;
        Ok(match shared.around.is_wanted() {
            true if shared.is_served => HeldTopic::InUse,
            true if self.started.elapsed() < STARTING => HeldTopic::Starting,
            _ => HeldTopic::Unused,
        })
    }

    /// The thread ends once it has committed its round and left the group.
    pub fn stop(self) -> JoinHandle<()> {
        let mut shared = lock(&self.shared);
        shared.stopping = true;
        telemetry::held_topic(&shared.around.config.names.held(), 0, Duration::ZERO);
        self.thread.thread().unpark();
        drop(shared);
        self.thread
    }
}

/// A commit with an index takes every permission that serving the topic does.
fn await_leader(shared: &Mutex<Shared>, cluster: &Cluster, topic: &str) {
    let (started, mut reader) = (Instant::now(), None);
    while !lock(shared).stopping {
        reader = reader.or_else(|| cluster.reader(topic).ok());
        match reader.as_ref().map(|reader| reader.commits([0])).transpose() {
            Ok(Some(commits))
                if commits.iter().flat_map(|it| &it.1).any(|it| Index::decode(topic, it).is_some()) =>
            {
                return lock(shared).is_served = true;
            }
            Err(error) => debug!("{error}"),
            Ok(_) => {}
        }
        thread::sleep(if started.elapsed() < STARTING { RETRY / 2 } else { STARTING });
    }
}

fn lead(
    shared: &Mutex<Shared>,
    cluster: &Cluster,
    publisher: &Publisher,
    subscription: Subscription,
) -> anyhow::Result<()> {
    let (topic, timeout) = (subscription.topic.clone(), lock(shared).around.config.session_timeout());
    let mut election = Election::join(subscription, LAST_COMMIT, timeout)?;
    let (mut session, mut retry_at, mut stop_by) = (None, Instant::now(), None);
    loop {
        if election.follow()? {
            info!("{} {topic}", if election.is_elected() { "took" } else { "gave up" });
            session = election.is_elected().then(|| HeldSession::new(&topic, election.found.as_ref()));
        }
        let (around, permits, stopping) = {
            let mut shared = lock(shared);
            shared.records = session.as_ref().map_or(0, |session| session.log.records());
            let fails = session.is_some() && (!election.is_sure() || Instant::now() < retry_at);
            shared.failing_since =
                shared.failing_since.filter(|_| session.is_some()).or(fails.then(clock::wall));
            (shared.around.clone(), std::mem::take(&mut shared.permits), shared.stopping)
        };
        if stopping
            && (!election.unconfirmed || Instant::now() > *stop_by.get_or_insert(Instant::now() + STOPPING))
        {
            election.leave();
            return Ok(());
        }
        let Some(session) = session.as_mut().filter(|_| Instant::now() >= retry_at) else {
            // A topic that has more partitions gives those to other routers, which need their leases too.
            let commit =
                (!election.is_elected()).then(|| election.begin_commit(Default::default(), false, false));
            commit.flatten().map(|commit| election.send_commit(commit)).transpose()?;
            thread::park_timeout(RETRY);
            continue;
        };
        permits.into_iter().for_each(|(scope, permit)| session.log.handle_permit(scope, permit));
        match session.work(&mut election, &around.config, &around.catalog, &around.conditions(), cluster) {
            Ok(worked) => {
                session.log.take_notes().iter().for_each(|note| publisher.publish(note));
                lock(shared).failing_since.take_if(|_| worked);
                if !worked {
                    thread::park_timeout(RETRY / 10);
                }
            }
            Err(error) => {
                throttled!(warn, "held records wait, and are tried again: {error:#}");
                retry_at = Instant::now() + RETRY;
            }
        }
    }
}
