//! Keeps the archive up with the dead-letter topics, on a thread that routing never waits for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tracing::{info, warn};

use crate::kafka::Settings;
use crate::kafka::router::Cluster;
use crate::server::daemon::telemetry;
use crate::server::engine::config::{Config, Database};
use crate::server::ops::dead_letters::{Archive, Intake};

const POLL: Duration = Duration::from_secs(2);

pub fn start(config: watch::Receiver<Arc<Config>>, settings: Settings, cluster: Arc<Cluster>) {
    let (caught_up, last) = watch::channel(Instant::now());
    tokio::spawn(measure(config.clone(), last));
    std::thread::spawn(move || {
        let (mut intake, mut open, mut complaint) = (Intake::new(&cluster, &settings), None, None);
        while !caught_up.is_closed() {
            let (config, started) = (config.borrow().clone(), Instant::now());
            match round(&config, &mut intake, &mut open).map_err(|error| format!("{error:#}")) {
                Ok(()) => {
                    caught_up.send_replace(started);
                    complaint.take().inspect(|_| info!("the archive has caught up"));
                }
                Err(reason) if complaint.as_ref() == Some(&reason) => {}
                Err(reason) => {
                    warn!(reason, "the archive is falling behind; routing goes on");
                    complaint = Some(reason);
                }
            }
            std::thread::sleep(POLL);
        }
    });
}

/// After a failure, or a change of the configuration, it connects anew.
fn round(
    config: &Config,
    intake: &mut Intake<'_>,
    open: &mut Option<(Database, Archive)>,
) -> anyhow::Result<()> {
    let database = &config.archive.database;
    let mut archive = match open.take() {
        _ if !config.archive.named => return Ok(()),
        Some((known, archive)) if known == *database => archive,
        _ => Archive::open(config)?,
    };
    intake.catch_up(&mut archive, config)?;
    *open = Some((database.clone(), archive));
    Ok(())
}

/// Apart from the thread, which may be waiting for a database that hangs.
async fn measure(config: watch::Receiver<Arc<Config>>, caught_up: watch::Receiver<Instant>) {
    let mut shown = false;
    loop {
        shown |= config.borrow().archive.named;
        if shown {
            telemetry::archived(0, 0);
            telemetry::archive_behind(caught_up.borrow().elapsed());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
