//! The running router: its HTTP port, its start, the driver's thread, and its stop.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use tracing_appender::non_blocking::ErrorCounter;

use super::driver::Driver;
use super::inbox::{self, Message};
use super::redriving::Redriver;
use super::reload::{Reloader, Watched};
use super::subscriptions::Supervisor;
use super::{archiving, pausing, startup, suspecting, telemetry};
use crate::kafka::router::Cluster;
use crate::server::engine::config::Config;
use crate::server::engine::holds::Holds;
use crate::server::http::{self, Console, Health};
use crate::server::ops::dead_letters::ArchivePool;

/// The process ends within this time of a signal, whatever the brokers do.
const GRACE: Duration = Duration::from_secs(10);

pub struct Daemon {
    pub config: Arc<Config>,
    pub cluster: Cluster,
    pub health: Health,
    pub watched: Option<Watched>,
    /// A name that lasts across restarts.
    pub instance: Option<String>,
    pub dropped_log_lines: ErrorCounter,
}

impl Daemon {
    /// Routes until SIGTERM, SIGINT or the end of `until`.
    pub fn run(self, until: impl Future<Output = ()>) -> anyhow::Result<()> {
        // Each call in progress has a connection, and a slow service must not use up the tiers' descriptors.
        rlimit::increase_nofile_limit(u64::MAX).ok();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(self.serve(until));
        // Requests to a broker that is away may still be waiting.
        runtime.shutdown_background();
        result
    }

    async fn serve(mut self, until: impl Future<Output = ()>) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut stop = std::pin::pin!(async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, () = until => {} }
        });
        let hangup = signal(SignalKind::hangup())?;
        let (reloaded, config) = watch::channel(self.config.clone());
        let redrive_started = Arc::new(Notify::new());
        let (latest_holds, holds) = watch::channel(Arc::default());
        self.listen(config.clone(), holds.clone(), redrive_started.clone()).await?;
        telemetry::config_loaded();

        let (inventory, pauses) = tokio::select! {
            found = startup::wait_for_topics(&self.config, &self.cluster, &self.health) => found?,
            () = &mut stop => return Ok(()),
        };
        let (mailbox, inbox) = inbox::open();
        pausing::follow(pauses, self.cluster.clone(), config.clone(), mailbox.clone(), latest_holds);
        let stopping = CancellationToken::new();
        let subscriptions =
            tokio::spawn(Supervisor::new(self.cluster.clone(), config.clone(), holds).run(stopping.clone()));
        if inventory.missing_for_timers(&self.config).is_some() {
            tokio::spawn(startup::make_timer_topics(config.clone(), self.cluster.clone()));
        }
        let suspects = suspecting::start(self.cluster.clone(), self.config.names.clone());
        let (cluster, pool) = (self.cluster.clone(), Arc::<ArchivePool>::default());
        archiving::start(config.clone(), cluster.clone(), pool.clone());
        let redrives =
            tokio::spawn(Redriver { config, cluster, pool, stopping: stopping.clone() }.run(redrive_started));
        if let Some(Watched { file, text }) = self.watched.take() {
            let reloader = Reloader {
                file,
                cluster: self.cluster.clone(),
                mailbox: mailbox.clone(),
                health: self.health.clone(),
                config: reloaded,
            };
            tokio::spawn(reloader.watch(text, hangup));
        }
        let mut driver = spawn_blocking({
            let (Daemon { config, cluster, instance, health, .. }, mailbox) = (self, mailbox.clone());
            // After an error or a panic the process must end, and dropping a client can block.
            move || {
                ManuallyDrop::new(Driver::new(config, cluster, instance, health, suspects, mailbox)?)
                    .run(inventory, &inbox)
            }
        });
        tokio::select! {
            ended = &mut driver => return ended?,
            () = &mut stop => mailbox.send(Message::Stop),
        }
        info!("stopping");
        stopping.cancel();
        let deadline = Instant::now() + GRACE - Duration::from_millis(500);
        match timeout_at(deadline, driver).await {
            Ok(ended) => ended??,
            Err(_) => warn!("Kafka did not answer in time; the groups will notice that this router has gone"),
        }
        if timeout_at(deadline, subscriptions).await.is_err() {
            warn!("a subscription did not finish in time; its calls in progress will be repeated");
        }
        if timeout_at(deadline, redrives).await.is_err() {
            warn!("a redrive did not finish its batch in time; those letters will be in doubt");
        }
        info!("stopped");
        Ok(())
    }

    async fn listen(
        &self,
        config: watch::Receiver<Arc<Config>>,
        holds: watch::Receiver<Arc<Holds>>,
        redrive_started: Arc<Notify>,
    ) -> anyhow::Result<()> {
        let address = self.config.listen;
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot listen on {address} (choose another with --listen or [http] listen)")
        })?;
        info!(address = %listener.local_addr()?, "serving /metrics, /healthz and /readyz");
        let metrics = telemetry::install_recorder()?;
        let (cluster, health) = (self.cluster.clone(), self.health.clone());
        let console = Console::new(config, holds, cluster, health.clone(), metrics.clone(), redrive_started);
        if http::is_served(&self.config) {
            info!("the console is at http://{}/", listener.local_addr()?);
            health.serving_console(listener.local_addr()?);
        } else {
            info!(
                "the console is off, because {address} is not loopback and [http] has no token, user or proxy"
            );
        }
        tokio::spawn(http::serve(listener, http::routes(health, metrics.clone()).merge(console.routes())));
        let dropped = self.dropped_log_lines.clone();
        tokio::spawn(async move {
            // Histogram samples pile up until this folds them into their buckets.
            loop {
                telemetry::dropped_log_lines(dropped.dropped_lines());
                tokio::time::sleep(Duration::from_secs(1)).await;
                metrics.run_upkeep();
            }
        });
        Ok(())
    }
}
