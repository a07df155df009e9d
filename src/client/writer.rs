//! The Kafka layer's writes as futures, singly or in a transaction.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;

use super::{Error, Kafka};
use crate::kafka::{self, Answer, ClientConfig, Producer, Writer, lock, off_thread};
use crate::protocol::record::Record;

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A record and its topic.
pub type Addressed = (String, Record);

pub struct AsyncWriter {
    config: ClientConfig,
    current: Mutex<Option<Arc<Connection>>>,
}

/// It gives up its writes once nobody waits for them.
struct Connection(Producer<Box<oneshot::Sender<Answer>>>);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.purge(true);
    }
}

impl AsyncWriter {
    pub fn new(config: ClientConfig) -> Result<AsyncWriter, Error> {
        let writer = AsyncWriter { config, current: Mutex::default() };
        writer.connection()?;
        Ok(writer)
    }

    fn connection(&self) -> Result<Arc<Connection>, Error> {
        let mut current = lock(&self.current);
        if let Some(connection) = &*current {
            return Ok(connection.clone());
        }
        let answer = |caller: Box<oneshot::Sender<Answer>>, answer| drop(caller.send(answer));
        Ok(current
            .insert(Arc::new(Connection(Producer::new(&self.config, answer).map_err(Error::of)?)))
            .clone())
    }

    /// The record is queued before this returns, so records keep the order of the calls.
    pub fn write(&self, topic: &str, record: &Record) -> impl Future<Output = Result<(), Error>> + Send {
        let (caller, answer) = oneshot::channel();
        let used = self.connection().inspect(|used| used.0.send(Box::new(caller), topic, None, record));
        async move {
            let used = used?;
            let Err(error) = answer.await.expect("every write is answered") else { return Ok(()) };
            lock(&self.current).take_if(|current| Arc::ptr_eq(current, &used) && used.0.defect().is_some());
            Err(Error::of(kafka::Error::request(format!("write to {topic}"), error)))
        }
    }

    /// Later writes use a new producer.
    #[cfg(feature = "spool")]
    pub fn renew(&self) {
        lock(&self.current).take();
    }
}

/// One transaction at a time, under an id of its own. It connects when it is first used, and after a failure.
pub struct TransactionWriter {
    config: ClientConfig,
    idle: Arc<tokio::sync::Mutex<Option<Writer>>>,
}

impl TransactionWriter {
    pub fn new(kafka: &Kafka) -> Result<TransactionWriter, Error> {
        let mut config = kafka.producer_config(&[])?;
        let id = format!("{}-{:032x}", config.get("client.id").unwrap_or("retry-client"), fastrand::u128(..));
        let timeout = TRANSACTION_TIMEOUT.as_millis().to_string();
        config
            .set("transactional.id", id)
            .set("transaction.timeout.ms", &timeout)
            .set("message.timeout.ms", timeout);
        Ok(TransactionWriter { config, idle: Arc::default() })
    }

    /// Once begun, it goes on to its end even if the future is dropped.
    pub async fn write(&self, records: Vec<Addressed>) -> Result<(), Error> {
        let (mut idle, config) = (self.idle.clone().lock_owned().await, self.config.clone());
        let failed = |error| kafka::Error::request("complete a transaction", error);
        let work = move || {
            let writer = idle.take().map_or_else(|| Writer::open(&config, Some(TRANSACTION_TIMEOUT)), Ok)?;
            writer.begin().map_err(failed)?;
            let records: Vec<_> = records.iter().map(|(topic, record)| (&**topic, None, record)).collect();
            // If the abort fails too, the broker aborts the transaction when it times out.
            writer.write_all(&records).inspect_err(|_| drop(writer.abort()))?;
            writer.commit().map_err(failed)?;
            *idle = Some(writer);
            Ok(())
        };
        off_thread(work).await.map_err(Error::of)
    }
}
