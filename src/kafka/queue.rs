//! One partition's records, apart from its consumer's other events.
//!
//! librdkafka stops filling a queue that nobody reads. So its owner never has to pause it, and can
//! go on polling the group however busy it is.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rdkafka::consumer::{Consumer, base_consumer};
use tokio::sync::Notify;

use super::consumer::{Context, GroupConsumer};
use super::logs;
use super::raw::records::{Batches, Taken};
use super::state::{RecentReads, RequestError, TopicPartition};
use crate::protocol::record::Fetched;

/// Says that a queue may have something, and wakes its task. Asking librdkafka each time would cost more.
#[derive(Clone)]
pub struct Wakeup {
    raised: Arc<AtomicBool>,
    task: Arc<Notify>,
}

impl Wakeup {
    pub fn new(task: &Arc<Notify>) -> Wakeup {
        Wakeup { raised: Arc::new(true.into()), task: task.clone() }
    }

    pub fn raise(&self) {
        self.raised.store(true, SeqCst);
        self.task.notify_one();
    }

    pub fn callback(&self) -> impl Fn() + Clone + use<> {
        let wakeup = self.clone();
        move || wakeup.raise()
    }

    /// It is lowered only if a second look finds nothing too, so that no wake-up is missed.
    pub fn poll<T>(&self, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        self.raised.load(SeqCst).then(&mut look)?.or_else(|| {
            self.raised.store(false, SeqCst);
            look().inspect(|_| self.raised.store(true, SeqCst))
        })
    }
}

pub struct PartitionQueue {
    // Before `_queue`, which keeps the consumer alive and raises the wake-up.
    batches: Batches,
    _queue: base_consumer::PartitionQueue<Context>,
    taken: VecDeque<Taken>,
    recent: RecentReads,
    pub wakeup: Wakeup,
}

impl PartitionQueue {
    /// Must be made before the partition is assigned.
    pub fn split(
        consumer: &GroupConsumer,
        of: &TopicPartition,
        task: &Arc<Notify>,
    ) -> Option<PartitionQueue> {
        let (mut queue, wakeup) =
            (consumer.inner.split_partition_queue(&of.topic, of.partition as i32)?, Wakeup::new(task));
        queue.set_nonempty_callback(wakeup.callback());
        let batches = Batches::of(consumer.inner.client().native_client(), &of.topic, of.partition as i32)?;
        Some(PartitionQueue {
            batches,
            _queue: queue,
            taken: VecDeque::new(),
            recent: RecentReads::default(),
            wakeup,
        })
    }

    pub fn poll(&mut self) -> Option<Result<Fetched, RequestError>> {
        let PartitionQueue { batches, taken, recent, wakeup, .. } = self;
        let mut all = std::iter::from_fn(|| {
            taken.pop_front().or_else(|| {
                wakeup.poll(|| {
                    batches.take(taken);
                    taken.pop_front()
                })
            })
        });
        let next = all.find(|taken| !taken.as_ref().is_ok_and(|fetched| recent.is_repeat(fetched)));
        Some(next?.map_err(|(code, reason)| {
            logs::error(&reason);
            code.into()
        }))
    }
}
