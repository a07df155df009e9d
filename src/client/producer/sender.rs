//! The way to Kafka, at the producer's rate.

use metrics::counter;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::client::bucket::Bucket;
use crate::client::writer::{Addressed, AsyncWriter, TransactionWriter};
use crate::client::{Error, Kafka};
use crate::kafka::ClientConfig;

pub struct Sender {
    pub writer: AsyncWriter,
    transactions: TransactionWriter,
    bucket: Option<Mutex<Bucket>>,
}

impl Sender {
    pub fn new(kafka: &Kafka, config: ClientConfig, rate_limit: Option<u32>) -> Result<Sender, Error> {
        let bucket = rate_limit.map(Bucket::new).transpose()?.map(Mutex::new);
        Ok(Sender { writer: AsyncWriter::new(config)?, transactions: TransactionWriter::new(kafka)?, bucket })
    }

    /// Waits until the rate allows this many more. A send that is cancelled meanwhile uses up nothing.
    pub async fn pace(&self, count: usize) {
        let Some(bucket) = &self.bucket else { return };
        let mut bucket = bucket.lock().await;
        for _ in 0..count {
            if bucket.ready_at > Instant::now() {
                sleep_until(bucket.ready_at).await;
            }
            bucket.take(Instant::now());
        }
    }

    /// All or none.
    pub async fn send(&self, records: &[Addressed]) -> Result<(), Error> {
        self.pace(records.len()).await;
        let result = match records {
            [(topic, record)] => self.writer.write(topic, record).await,
            several => self.transactions.write(several.to_vec()).await,
        };
        records.iter().for_each(|(topic, _)| count(topic, result.is_ok()));
        result
    }
}

pub fn count(topic: &str, acknowledged: bool) {
    let outcome = if acknowledged { "acknowledged" } else { "failed" };
    counter!("retry_client_sent_total", "topic" => topic.to_owned(), "outcome" => outcome).increment(1);
}
