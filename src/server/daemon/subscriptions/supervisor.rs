//! Starts and stops the subscriptions' threads as the configuration changes, and tells of their state.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::notes::Notes;
use super::serving::{Serving, Surroundings};
use super::standing::Standing;
use crate::kafka::router::Cluster;
use crate::server::engine::config::{Config, Subscription};
use crate::server::engine::holds::Holds;

const ROUND: Duration = Duration::from_millis(250);

pub struct Supervisor {
    around: Surroundings,
    /// By group.
    threads: BTreeMap<String, Thread>,
}

struct Thread {
    /// What it was started with: the subscription, and the entry tier.
    settings: (Subscription, String),
    standing: Arc<Standing>,
    stop: CancellationToken,
    handle: std::thread::JoinHandle<()>,
}

impl Supervisor {
    pub fn new(
        cluster: Cluster,
        config: watch::Receiver<Arc<Config>>,
        holds: watch::Receiver<Arc<Holds>>,
    ) -> Supervisor {
        Supervisor { around: Surroundings { cluster, config, holds }, threads: BTreeMap::new() }
    }

    /// After `stop` it waits for the calls in progress, so the caller must set a deadline.
    pub async fn run(mut self, stop: CancellationToken) {
        let mut notes = Notes::new(self.around.cluster.clone(), &self.around.config.borrow().names);
        while !(stop.is_cancelled() && self.threads.is_empty()) {
            self.follow(&stop);
            notes.tell(self.threads.values().map(|thread| thread.standing.report()).collect());
            if stop.is_cancelled() {
                tokio::time::sleep(ROUND / 10).await;
            } else {
                tokio::time::timeout(ROUND, stop.cancelled()).await.ok();
            }
        }
        notes.close().await;
    }

    /// A changed subscription starts only once its old self has finished its calls and committed them.
    fn follow(&mut self, stop: &CancellationToken) {
        let config = self.around.config.borrow().clone();
        for (group, thread) in &self.threads {
            let (subscription, entry) = &thread.settings;
            if config.subscriptions.get(group) != Some(subscription) || *entry != config.entry_topic() {
                thread.stop.cancel();
            }
        }
        self.threads
            .extract_if(.., |_, thread| thread.handle.is_finished())
            .for_each(|(_, it)| it.standing.close());
        for (group, subscription) in config.subscriptions.iter().filter(|_| !stop.is_cancelled()) {
            if !self.threads.contains_key(group) {
                let (standing, stop) = (Arc::new(Standing::new(subscription)), stop.child_token());
                let serving = Serving::new(subscription, &config, &self.around, &standing);
                let handle = std::thread::spawn({
                    let stop = stop.clone();
                    move || serving.run(&stop)
                });
                let settings = (subscription.clone(), config.entry_topic());
                self.threads.insert(group.clone(), Thread { settings, standing, stop, handle });
            }
        }
    }
}
