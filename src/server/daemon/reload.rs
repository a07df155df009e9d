//! Takes up a changed configuration file, on SIGHUP or by itself.
//!
//! The file is read by its path once a second, so it does not matter whether it was rewritten,
//! renamed into place, or reached through a symlink that was swapped.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tracing::{error, info, warn};

use super::inbox::{Mailbox, Message};
use super::startup::{StartupError, prepare};
use crate::kafka::router::Cluster;
use crate::server::daemon::telemetry;
use crate::server::engine::config::{Config, Reload};
use crate::server::http::Health;
use crate::server::ops::load::ConfigFile;

const POLL: Duration = Duration::from_secs(1);
/// A changed file must read the same after this, so that half a save is not taken for a table.
const SETTLE: Duration = Duration::from_millis(300);
/// How soon a valid file is tried again, if the cluster was not ready for it.
const RETRY: Duration = Duration::from_secs(5);

/// The file, and the text that the running configuration was read from.
pub struct Watched {
    pub file: ConfigFile,
    pub text: String,
}

#[derive(Clone)]
pub struct Reloader {
    pub file: ConfigFile,
    pub cluster: Cluster,
    pub mailbox: Mailbox,
    pub health: Health,
    /// The running configuration, which the console and the archive follow.
    pub config: watch::Sender<Arc<Config>>,
}

impl Reloader {
    pub async fn watch(self, text: String, mut hangup: Signal) {
        let mut seen = Ok(text);
        let mut retry_at = None;
        let mut complaint = None;
        loop {
            let asked = tokio::time::timeout(POLL, hangup.recv()).await.is_ok();
            let text = self.read();
            if asked || text != seen {
                tokio::time::sleep(SETTLE).await;
                if self.read() != text {
                    continue;
                }
                (seen, complaint) = (text, None);
            } else if retry_at.is_none_or(|at| Instant::now() < at) {
                continue;
            }
            let (reloader, text) = (self.clone(), seen.clone());
            let applied = spawn_blocking(move || reloader.apply(&text.map_err(anyhow::Error::msg)?)).await;
            retry_at = None;
            let applied = applied.map_err(anyhow::Error::from).flatten();
            self.health.config_is_rejected.store(applied.is_err(), Relaxed);
            if let Err(error) = applied {
                retry_at = error.is::<StartupError>().then(|| Instant::now() + RETRY);
                let reason = format!("{error:#}");
                if complaint.replace(reason.clone()).as_ref() != Some(&reason) {
                    error!(reason, "the configuration was rejected; the old one keeps running");
                    telemetry::config_rejected();
                }
            }
        }
    }

    fn read(&self) -> Result<String, String> {
        self.file.read().map_err(|error| format!("{error:#}"))
    }

    fn apply(&self, text: &str) -> anyhow::Result<()> {
        let Reload { config, changes, needs_restart } = self.config.borrow().reload(self.file.parse(text)?.0);
        let config = Arc::new(config);
        // A token must be withdrawn even while Kafka is away.
        let (with_access, of_access) = self.config.borrow().with_access_of(&config);
        if !of_access.is_empty() {
            self.config.send_replace(with_access.into());
            info!(changes = of_access.join("; "), "access was reloaded");
        } else if changes.is_empty() {
            info!("the configuration was read again; nothing changes");
        }
        if !changes.is_empty() {
            // Timers that cannot work would leave every router not ready.
            let starts_timers = config.max_timers > 0 && self.config.borrow().max_timers == 0;
            let inventory = prepare(&self.cluster, &config, starts_timers)?;
            self.mailbox.send(Message::Reconfigure(config.clone(), inventory));
            info!(changes = changes.join("; "), "the configuration was reloaded");
        }
        if !needs_restart.is_empty() {
            warn!(
                keys = needs_restart.join(" "),
                "these keys have changed, and need a restart to take effect"
            );
        }
        self.config.send_replace(config);
        telemetry::config_applied(!needs_restart.is_empty());
        Ok(())
    }
}
