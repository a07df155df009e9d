//! The one survey of the tiers, pauses, breakers, timers, subscriptions and suspects that all viewers share.
//!
//! A thread makes it when a viewer asks, and keeps its Kafka clients for as long as viewers keep asking.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::{oneshot, watch};

use crate::kafka::clock;
use crate::kafka::router::Cluster;
use crate::server::engine::config::Config;
use crate::server::ops::held::HeldStatus;
use crate::server::ops::pauses::PauseReader;
use crate::server::ops::status::{self, Depth};
use crate::server::ops::subscriptions::SubscriptionReader;
use crate::server::ops::suspects::{Suspect, SuspectReader};
use crate::server::ops::timers::TimerStatus;

/// A survey must not take the time of routing.
const DEPTH: Depth = Depth { time: Duration::from_secs(2), records: 500 };
/// How long after its end a survey is given to other viewers.
const SHARED_FOR: Duration = Duration::from_secs(1);
/// With no viewer for this long, the clients are closed.
const IDLE: Duration = Duration::from_secs(60);

type Report = Result<Value, String>;

#[derive(Clone)]
pub struct Survey {
    viewers: mpsc::Sender<oneshot::Sender<Report>>,
    outdated: Arc<AtomicBool>,
}

impl Survey {
    pub fn start(config: watch::Receiver<Arc<Config>>, cluster: Cluster) -> Survey {
        let ((viewers, waiting), outdated) = (mpsc::channel::<oneshot::Sender<_>>(), Arc::default());
        let survey = Survey { viewers, outdated: Arc::clone(&outdated) };
        std::thread::spawn(move || {
            while let Ok(first) = waiting.recv() {
                let (mut kept, mut last) = (cluster.keeping_readers(), None);
                let (mut pauses, mut suspects) = (PauseReader::default(), SuspectReader::default());
                let mut subscriptions = SubscriptionReader::default();
                for viewer in
                    [first].into_iter().chain(std::iter::from_fn(|| waiting.recv_timeout(IDLE).ok()))
                {
                    let outdated = outdated.swap(false, SeqCst);
                    last.take_if(|(_, ended): &mut (_, Instant)| outdated || ended.elapsed() > SHARED_FOR);
                    let (report, _) = last.get_or_insert_with(|| {
                        let config = config.borrow().clone();
                        let report = read(&config, &kept, &mut pauses, &mut suspects, &mut subscriptions)
                            .inspect_err(|_| kept = cluster.keeping_readers());
                        (report.map_err(|error| format!("{error:#}")), Instant::now())
                    });
                    viewer.send(report.clone()).ok();
                }
            }
        });
        survey
    }

    /// As `status --json` prints it, with the suspects.
    pub async fn report(&self) -> Report {
        let (viewer, report) = oneshot::channel();
        self.viewers.send(viewer).ok();
        report.await.map_err(|_| "the survey's thread has ended")?
    }

    /// So that whoever has just changed something sees the change.
    pub fn outdate(&self) {
        self.outdated.store(true, SeqCst);
    }
}

fn read(
    config: &Config,
    cluster: &Cluster,
    pauses: &mut PauseReader,
    suspects: &mut SuspectReader,
    subscriptions: &mut SubscriptionReader,
) -> anyhow::Result<Value> {
    let tiers = status::status(config, cluster, DEPTH, &|_, _| {})?;
    *pauses = pauses.clone().refreshed(cluster, &config.names)?;
    let timers = TimerStatus::read(cluster, &config.names)?;
    let held = HeldStatus::read(cluster, &config.names, DEPTH.time, None).unwrap_or_default();
    let subscriptions = subscriptions.read(config, cluster, &pauses.holds);
    let mut report =
        status::report(&tiers, &pauses.holds, held.as_ref(), timers.as_ref(), &subscriptions, config);
    // The tiers matter more, and are shown even if these cannot be read.
    let suspects = suspects.read(cluster, &config.names, clock::wall()).ok();
    report["suspects"] = suspects.map_or(Value::Null, |all| all.iter().map(Suspect::report).collect());
    Ok(report)
}
