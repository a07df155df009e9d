//! Keeps the archive up with the dead-letter topics, on a thread that routing never waits for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tracing::{info, warn};

use crate::kafka::router::Cluster;
use crate::server::daemon::telemetry;
use crate::server::engine::config::Config;
use crate::server::ops::dead_letters::{ArchivePool, Archiver};

const POLL: Duration = Duration::from_secs(2);
/// A search for letters in doubt reads minutes of the entry tier.
const DOUBTS_POLL: Duration = Duration::from_secs(10);

pub fn start(config: watch::Receiver<Arc<Config>>, cluster: Cluster, pool: Arc<ArchivePool>) {
    let (caught_up, last) = watch::channel(Instant::now());
    tokio::spawn(measure(config.clone(), last));
    std::thread::spawn(move || {
        let mut archiver = Archiver::new(&cluster, telemetry::archived);
        let (mut complaint, mut searched) = (None, Instant::now());
        while !caught_up.is_closed() {
            let (config, started) = (config.borrow().clone(), Instant::now());
            match round(&config, &mut archiver, &pool).map_err(|error| format!("{error:#}")) {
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
            if config.archive.named && complaint.is_none() && searched.elapsed() > DOUBTS_POLL {
                let settled =
                    pool.take(&config).and_then(|mut archive| archive.settle_doubts(&config, &cluster));
                settled.unwrap_or_else(|error| {
                    warn!(reason = format!("{error:#}"), "the letters in doubt were not looked for")
                });
                searched = Instant::now();
            }
            std::thread::sleep(POLL);
        }
    });
}

fn round(config: &Config, archiver: &mut Archiver<'_>, pool: &ArchivePool) -> anyhow::Result<()> {
    if config.archive.named { archiver.catch_up(&mut pool.take(config)?, config) } else { Ok(()) }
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
