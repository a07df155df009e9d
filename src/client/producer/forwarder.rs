//! Sends the spool's records on, oldest first, so that none overtakes another in its partition.
//!
//! librdkafka retries in order but times records out one by one, which could let a later one pass.
//! So it never gives up by itself here: the forwarder drops it whole, and starts again with the oldest.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tracing::{error, warn};

use super::sender::{Sender, count};
use super::spool_file::{Entry, File};
use crate::client::{Error, Kafka};
use crate::protocol::headers::{Name, trip};

/// How long Kafka may acknowledge nothing.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

pub struct Forwarder {
    sender: Sender,
    kafka: Kafka,
    /// What is sent before it is removed. At a low rate, that is about a second's worth.
    window: usize,
    /// So many go alone, after a batch was refused.
    singly: usize,
}

impl Forwarder {
    pub fn new(kafka: &Kafka, rate_limit: Option<u32>) -> Result<Forwarder, Error> {
        let mut config = kafka.producer_config(&[])?;
        config.set("message.timeout.ms", "0").set("enable.gapless.guarantee", "true");
        // A broker takes any batch as a new producer's first, so a second could pass one that failed.
        config.set("max.in.flight", "1");
        let sender = Sender::new(kafka, config, rate_limit)?;
        let window = rate_limit.unwrap_or(u32::MAX) as usize;
        Ok(Forwarder { sender, kafka: kafka.clone(), window, singly: 0 })
    }

    pub async fn run(mut self, file: Arc<File>) {
        loop {
            if let Err(error) = self.round(&file).await {
                warn!(%error, "records wait in the spool");
                self.sender.writer.renew();
                sleep(RETRY).await;
            }
        }
    }

    async fn round(&mut self, file: &File) -> Result<(), Error> {
        let mut entries = file.oldest(if self.singly > 0 { 1 } else { self.window }).await?;
        // A transaction goes by itself.
        entries.truncate(entries.iter().take_while(|entry| entry.records.len() == 1).count().max(1));
        let mut results = self.send(&entries).await;
        self.singly = self.singly.saturating_sub(1);
        if let Some(Err(Error::Refused(why))) =
            results.iter().find(|result| matches!(result, Err(Error::Refused(_))))
        {
            self.sender.writer.renew();
            match &entries[..] {
                [refused] => results = vec![self.dead_letter(refused, why).await],
                all => self.singly = all.len(),
            }
        }
        let done: Vec<&Entry> = entries
            .iter()
            .zip(&results)
            .filter(|(_, result)| result.is_ok())
            .map(|(entry, _)| entry)
            .collect();
        // Giving up here would send them again.
        while let Err(error) = file.remove(&done).await {
            warn!(%error, "cannot remove what has been sent");
            sleep(RETRY).await;
        }
        results.into_iter().collect()
    }

    async fn send(&self, entries: &[Entry]) -> Vec<Result<(), Error>> {
        if let [Entry { records, .. }] = entries
            && records.len() != 1
        {
            return vec![self.sender.send(records).await];
        }
        let mut writes = Vec::new();
        for entry in entries {
            let (topic, record) = &entry.records[0];
            self.sender.pace(1).await;
            writes.push((topic, self.sender.writer.write(topic, record)));
        }
        let (mut results, mut deadline) = (Vec::new(), Instant::now() + SILENCE_LIMIT);
        for (topic, write) in writes {
            let result = timeout_at(deadline, write).await.unwrap_or_else(|_| Err(silent(topic)));
            if result.is_ok() && Instant::now() < deadline {
                deadline = Instant::now() + SILENCE_LIMIT;
            }
            count(topic, result.is_ok());
            results.push(result);
        }
        results
    }

    /// The sender was told that it is safe, and it would hold up all the rest for ever.
    async fn dead_letter(&self, entry: &Entry, why: &str) -> Result<(), Error> {
        let letters = entry.records.iter().map(|(topic, record)| {
            // A scheduled record or a timer names its origin already.
            let mut letter = if *topic == self.kafka.entry_tier || *topic == self.kafka.timers() {
                record.clone()
            } else {
                let mut letter = trip::forget(record, false);
                letter.push_header(Name::OriginTopic.with(topic));
                letter
            };
            letter.extend([Name::Retryable.with("false"), Name::FailureReason.with(why)]);
            (self.kafka.entry_tier.clone(), letter)
        });
        let letters: Vec<_> = letters.collect();
        let sent = timeout_at(Instant::now() + 3 * SILENCE_LIMIT, self.sender.send(&letters)).await;
        sent.unwrap_or_else(|_| Err(silent(&self.kafka.entry_tier)))?;
        error!(reason = why, "a spooled record was refused, and is now a dead letter");
        Ok(())
    }
}

fn silent(topic: &str) -> Error {
    Error::Unavailable(format!("cannot write to {topic}: Kafka does not answer"))
}
