//! A consumer group's one member, on a thread. It commits what it has handled, as clients do by default.

use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};

use super::kafka::copy;
use super::{Kafka, Record};

/// Dropping it commits, and leaves the group.
pub struct Application(Option<(Sender<()>, JoinHandle<()>)>);

impl Kafka {
    pub fn consume(
        &self,
        group: &str,
        topic: &str,
        mut handle: impl FnMut(Record) + Send + 'static,
    ) -> Application {
        let mut config = self.config.clone();
        config.set("group.id", group).set("auto.offset.reset", "earliest").set("fetch.wait.max.ms", "50");
        let consumer: BaseConsumer = config.set("enable.auto.offset.store", "false").create().unwrap();
        consumer.subscribe(&[topic]).unwrap();
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.try_recv() == Err(TryRecvError::Empty) {
                if let Some(Ok(message)) = consumer.poll(Duration::from_millis(50)) {
                    handle(copy(&message));
                    consumer.store_offset_from_message(&message).unwrap();
                }
            }
        });
        super::wait_until("the application to join", || self.members(group) == 1);
        Application(Some((stop, thread)))
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.0.take() else { return };
        drop(stop);
        assert!(thread.join().is_ok() || std::thread::panicking(), "the application panicked");
    }
}
