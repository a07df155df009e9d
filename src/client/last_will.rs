//! A timer that is renewed for as long as its guard lives.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::writer::AsyncWriter;
use super::{Error, Kafka, Record};
use crate::protocol::headers::Name;
use crate::protocol::time::millis;

/// Renewals a third of this apart leave each a second to be acknowledged, and a second to win by.
const SHORTEST: Duration = Duration::from_secs(3);
const LONGEST: Duration = Duration::from_secs(86_400);

/// A record that the router delivers unless this process keeps saying that it is alive.
///
/// It fires one timeout after its last renewal: after a crash, a lost connection, or a drop without
/// [`close`](LastWill::close). If Kafka itself is away for that long, it can fire although the
/// process lives, and is then armed again.
///
/// ```no_run
/// # use std::time::Duration;
/// # use retry_router::client::{Error, Kafka, LastWill, Record};
/// # async fn example(kafka: Kafka) -> Result<(), Error> {
/// let offline = Record::new("presence", "offline").key("sensor-7");
/// let will = LastWill::arm(&kafka, "sensor-7", offline, Duration::from_secs(30)).await?;
/// // The work goes here.
/// will.close().await
/// # }
/// ```
#[must_use = "it fires once it is dropped"]
#[derive(Debug)]
pub struct LastWill {
    close: oneshot::Sender<()>,
    renewing: JoinHandle<Result<(), Error>>,
}

impl LastWill {
    /// Returns once Kafka has the timer, which a task then renews three times in each `timeout`
    /// (3 s to 24 h). It has a connection of its own, so that no spool or rate limit delays it.
    pub async fn arm(kafka: &Kafka, id: &str, record: Record, timeout: Duration) -> Result<LastWill, Error> {
        if !(SHORTEST..=LONGEST).contains(&timeout) {
            return Err(Error::Invalid("a last will's timeout must be from 3 s to 24 h".into()));
        }
        let (_, cancel) = Record::cancel(record.topic.clone(), id).addressed(kafka)?;
        // By the broker's clock, so that this machine's does not matter.
        let after = format!("{}ms", millis(timeout));
        let (topic, renewal) =
            record.routed(Name::TimerId, id).routed(Name::DeliverAfter, after).addressed(kafka)?;
        let writer = AsyncWriter::new(kafka.producer_config(&[])?)?;
        let mut sent = Instant::now();
        writer.write(&topic, &renewal).await?;
        let (close, mut closed) = oneshot::channel::<()>();
        // One write at a time, so that no renewal follows the cancel.
        let renewing = tokio::spawn(async move {
            loop {
                match timeout_at(sent + timeout / 3, &mut closed).await {
                    Ok(Ok(())) => return writer.write(&topic, &cancel).await,
                    Ok(Err(_dropped)) => return Ok(()),
                    Err(_) => sent = Instant::now(),
                }
                if let Err(error) = writer.write(&topic, &renewal).await {
                    warn!(%error, "a last will was not renewed, and is tried again");
                }
            }
        });
        Ok(LastWill { close, renewing })
    }

    /// Withdraws it. After an error it may still fire.
    pub async fn close(self) -> Result<(), Error> {
        self.close.send(()).ok();
        self.renewing
            .await
            .map_err(|error| Error::Unavailable(format!("cannot close a last will: {error}")))?
    }
}
