//! The Rust library, as an application uses it.

mod consuming;
mod deduplicating;
mod ordering;
mod pacing;
mod producing;
mod spooling;
mod timing;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use retry_router::client::{self, Consumer, Error, Failure, Message};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::support::*;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

/// One call of a handler.
#[derive(Clone, Debug)]
struct Call {
    topic: String,
    key: String,
    value: String,
    retry_count: u64,
    ms: i64,
}

/// The calls of any number of consumers, in the order of their start.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<Call>>>);

impl Calls {
    fn all(&self) -> Vec<Call> {
        self.0.lock().unwrap().clone()
    }

    fn of(&self, key: &str) -> Vec<Call> {
        self.all().into_iter().filter(|call| call.key == key).collect()
    }

    #[track_caller]
    fn expect(&self, count: usize) -> Vec<Call> {
        wait_for(&format!("{count} calls"), || Some(self.all()).filter(|calls| calls.len() >= count))
    }

    /// Runs a consumer as a spawned task, which also shows that it can be one.
    fn run<F>(&self, consumer: Consumer, handler: impl Fn(Call) -> F + Send + Sync + 'static) -> Running
    where
        F: Future<Output = Result<(), Failure>> + Send,
    {
        let (calls, runtime, (stop, stopped)) = (self.clone(), runtime(), oneshot::channel());
        let task = runtime.spawn(consumer.run_until(stopped, async move |message: &Message| {
            let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
            let (topic, key, value) =
                (message.topic().to_owned(), text(message.key()), text(message.value()));
            let call = Call { topic, key, value, retry_count: message.retry_count(), ms: now_ms() };
            calls.0.lock().unwrap().push(call.clone());
            handler(call).await
        }));
        Running { stop, task, runtime }
    }
}

/// Dropping it cancels the consumer in the middle of its work.
struct Running {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
    runtime: Runtime,
}

impl Running {
    #[track_caller]
    fn stop(self) {
        self.stop.send(()).ok();
        wait_until("the consumer to stop", || self.task.is_finished());
        self.runtime.block_on(self.task).unwrap().unwrap();
    }

    #[track_caller]
    fn error(self) -> Error {
        wait_until("the consumer to fail", || self.task.is_finished());
        self.runtime.block_on(self.task).unwrap().unwrap_err()
    }
}

impl Deployment {
    fn client(&self) -> client::Kafka {
        client::Kafka::new(&self.brokers).entry_tier(&self.entry)
    }

    /// Its group has the origin's name, like a tier's.
    fn consumer(&self) -> Consumer {
        Consumer::new(&self.client(), &self.origin, [&self.origin])
    }

    fn publish(&self, records: impl IntoIterator<Item = Record>) -> Vec<Record> {
        self.writer.write(&self.origin, records)
    }

    fn offset(&self, partition: i32) -> i64 {
        self.kafka.committed(&self.origin, partition).map_or(0, |(offset, _)| offset)
    }

    #[track_caller]
    fn await_committed(&self) {
        let partitions = self.kafka.partitions(&self.origin);
        wait_until("the group to commit all", || {
            (0..partitions).all(|partition| self.offset(partition) == self.kafka.end(&self.origin, partition))
        });
    }
}
