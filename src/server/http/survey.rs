//! The one survey of the tiers, pauses, breakers, timers, subscriptions and suspects that all callers share.
//!
//! A thread makes it when a caller asks, and keeps its Kafka clients for as long as callers keep asking.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use tokio::sync::{oneshot, watch};

use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::protocol::time::Time;
use crate::server::engine::config::Config;
use crate::server::engine::holds::Holds;
use crate::server::ops::arrivals::Arrivals;
use crate::server::ops::held::HeldStatus;
use crate::server::ops::pauses::PauseReader;
use crate::server::ops::status::{self, Depth};
use crate::server::ops::status_report::Status;
use crate::server::ops::subscriptions::SubscriptionReader;
use crate::server::ops::suspects::{Suspect, SuspectReader};
use crate::server::ops::timers::TimerStatus;

/// A survey must not take the time of routing.
const DEPTH: Depth = Depth { time: Duration::from_secs(2), records: 500 };
/// How long after its end a survey is given to other callers.
const SHARED_FOR: Duration = Duration::from_secs(1);
/// How long a caller waits for one.
const DEADLINE: Duration = Duration::from_secs(8);
/// With no caller for this long, the clients are closed.
const IDLE: Duration = Duration::from_secs(60);
const LISTING_LASTS: Duration = Duration::from_secs(10);

pub struct Findings {
    /// When the survey began.
    pub time: Time,
    pub status: Status,
    /// `None` if they cannot be read.
    pub suspects: Option<Vec<Suspect>>,
    /// The topics that failures may come from.
    pub origins: Arc<[String]>,
    pub warnings: Vec<String>,
}

type Surveyed = Result<Arc<Findings>, String>;

#[derive(Clone)]
pub struct Survey {
    callers: mpsc::Sender<oneshot::Sender<Surveyed>>,
    outdated: Arc<AtomicBool>,
}

/// What is kept from one survey to the next.
#[derive(Default)]
struct Readers {
    pauses: PauseReader,
    suspects: SuspectReader,
    subscriptions: SubscriptionReader,
    arrivals: Arrivals,
    origins: Option<(Instant, Arc<[String]>)>,
}

impl Survey {
    /// `obeyed` has the pauses and the breakers as this router knows them.
    pub fn start(
        config: watch::Receiver<Arc<Config>>,
        cluster: Cluster,
        obeyed: watch::Receiver<Arc<Holds>>,
    ) -> Survey {
        let ((callers, waiting), outdated) = (mpsc::channel::<oneshot::Sender<_>>(), Arc::default());
        let survey = Survey { callers, outdated: Arc::clone(&outdated) };
        std::thread::spawn(move || {
            while let Ok(first) = waiting.recv() {
                let (mut kept, mut readers, mut last) = (cluster.keeping_readers(), Readers::default(), None);
                let callers =
                    [first].into_iter().chain(std::iter::from_fn(|| waiting.recv_timeout(IDLE).ok()));
                for caller in callers.filter(|caller| !caller.is_closed()) {
                    let outdated = outdated.swap(false, SeqCst);
                    last.take_if(|(_, ended): &mut (_, Instant)| outdated || ended.elapsed() > SHARED_FOR);
                    let (findings, _) = last.get_or_insert_with(|| {
                        let (config, obeyed) = (config.borrow().clone(), obeyed.borrow().clone());
                        let findings = readers
                            .read(&config, &kept, obeyed)
                            .inspect_err(|_| kept = cluster.keeping_readers());
                        (findings.map(Arc::new).map_err(|error| format!("{error:#}")), Instant::now())
                    });
                    caller.send(findings.clone()).ok();
                }
            }
        });
        survey
    }

    pub async fn findings(&self) -> anyhow::Result<Arc<Findings>> {
        let (caller, findings) = oneshot::channel();
        self.callers.send(caller).ok();
        let late = |_| anyhow!("Kafka has not answered in {} s", DEADLINE.as_secs());
        let findings = tokio::time::timeout(DEADLINE, findings).await.map_err(late)?;
        findings.context("the survey's thread has ended")?.map_err(anyhow::Error::msg)
    }

    /// So that whoever has just changed something sees the change.
    pub fn outdate(&self) {
        self.outdated.store(true, SeqCst);
    }
}

impl Readers {
    fn read(&mut self, config: &Config, cluster: &Cluster, obeyed: Arc<Holds>) -> anyhow::Result<Findings> {
        let (time, names) = (clock::wall(), &config.names);
        let mut tiers = status::status(config, cluster, DEPTH, &|_, _| {})?;
        self.arrivals.measure(&mut tiers, Depth { time: DEPTH.time / 2, ..DEPTH }, names, cluster)?;
        self.pauses = self.pauses.clone().refreshed(cluster, names)?;
        let (holds, warning) = match self.pauses.found_its_topic() {
            true => (self.pauses.holds.clone(), None),
            false => (
                obeyed,
                Some(format!(
                    "{} is missing, so nothing can be paused or resumed. The pauses shown are those that this router still obeys.",
                    names.pauses()
                )),
            ),
        };
        let status = Status {
            tiers,
            timers: TimerStatus::read(cluster, names)?,
            held: HeldStatus::read(cluster, names, DEPTH.time, None).unwrap_or_default(),
            subscriptions: self.subscriptions.read(config, cluster, &holds),
            holds,
        };
        // The tiers matter more, and are shown even if these cannot be read.
        let suspects = self.suspects.read(cluster, names, clock::wall()).ok();
        Ok(Findings {
            time,
            status,
            suspects,
            origins: self.origins(config, cluster)?,
            warnings: warning.into_iter().collect(),
        })
    }

    fn origins(&mut self, config: &Config, cluster: &Cluster) -> anyhow::Result<Arc<[String]>> {
        if let Some((_, origins)) =
            self.origins.as_ref().filter(|(listed, _)| listed.elapsed() < LISTING_LASTS)
        {
            return Ok(origins.clone());
        }
        let topics = cluster.layout()?.topics.into_keys();
        let origins = topics.filter(|topic| config.takes_failures_of(topic) && !config.names.is_own(topic));
        Ok(self.origins.insert((Instant::now(), origins.collect())).1.clone())
    }
}
