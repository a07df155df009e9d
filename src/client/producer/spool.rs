//! A spool: its file, the task that fills it, and the task that empties it.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::forwarder::Forwarder;
use super::spool_file::{Append, File};
use crate::client::writer::Addressed;
use crate::client::{Error, Kafka};
use crate::protocol::record::Record;

/// What Kafka adds to a record, at most.
const OVERHEAD: usize = 100;

pub struct Spool {
    /// Each has a caller that waits for it. Waiting for room instead could reorder them.
    appends: mpsc::UnboundedSender<Append>,
    pub file: Arc<File>,
    max_record: usize,
    /// They end with it.
    _tasks: JoinSet<()>,
}

impl Spool {
    pub async fn open(
        path: &Path,
        max_bytes: u64,
        kafka: &Kafka,
        rate_limit: Option<u32>,
    ) -> Result<Spool, Error> {
        let forwarder = Forwarder::new(kafka, rate_limit)?;
        let file = Arc::new(File::open(path, max_bytes).await?);
        let (appends, waiting) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        tasks.spawn(file.clone().take_in(waiting));
        tasks.spawn(forwarder.run(file.clone()));
        let max_record =
            kafka.settings.get("message.max.bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(1_000_000);
        Ok(Spool { appends, file, max_record, _tasks: tasks })
    }

    pub async fn append(&self, records: &[Addressed]) -> Result<(), Error> {
        let mut row = Record::new(None, None, 0);
        for (topic, record) in records {
            if record.as_bytes().len() + OVERHEAD > self.max_record {
                let limit = self.max_record;
                return Err(Error::Refused(format!(
                    "a record for {topic} is over message.max.bytes, {limit}"
                )));
            }
            row.push_header((topic.as_bytes(), Some(record.as_bytes())));
        }
        let (answer, answered) = oneshot::channel();
        self.appends.send((row.as_bytes().to_vec(), answer)).ok();
        answered.await.unwrap_or_else(|_| Err(self.file.failed("the runtime that opened it has ended")))
    }
}
