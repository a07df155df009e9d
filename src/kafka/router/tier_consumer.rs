//! The group consumer of one topic, whose partitions can be paused and sought.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::consumer::Consumer;
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::oneshot;

use crate::kafka::consumer::{ConsumerEvent, GroupConsumer, list};
use crate::kafka::error::{Error, REQUEST_TIMEOUT};
use crate::kafka::raw::router::{GroupMetadata, log_start};
use crate::kafka::settings::Settings;
use crate::kafka::state::GroupAction;

pub struct TierConsumer {
    group: GroupConsumer,
    pub topic: Arc<str>,
    /// Resumed partitions that are not yet at their offset. Their records must not be handed
    /// over: the core would take the offsets skipped for gaps.
    seeks: BTreeMap<usize, i64>,
}

impl TierConsumer {
    /// The calling thread is unparked when there is something to poll.
    pub fn join(settings: &Settings, topic: &str, batched: bool) -> Result<TierConsumer, Error> {
        let (config, thread) = (settings.tier_consumer(topic, batched), std::thread::current());
        let mut group = GroupConsumer::join(&config, &[topic], move || thread.unpark())?;
        group.start = Offset::Beginning;
        Ok(TierConsumer { group, topic: topic.into(), seeks: BTreeMap::new() })
    }

    pub fn poll(&self) -> Option<ConsumerEvent> {
        std::iter::from_fn(|| self.group.poll())
            .find(|event| !matches!(event, ConsumerEvent::Record(partition, _) if self.seeks.contains_key(partition)))
    }

    pub fn execute(&mut self, action: GroupAction) -> Result<(), Error> {
        if let GroupAction::Release { partitions, .. } = &action {
            self.seeks.retain(|&sought, _| partitions.iter().all(|released| released.partition != sought));
        }
        self.group.execute(action)
    }

    pub fn close(self) -> oneshot::Receiver<()> {
        self.group.close()
    }

    /// Its place in the group, for a transaction to be fenced by. `None` if it has none.
    pub fn group_metadata(&self) -> Option<GroupMetadata> {
        GroupMetadata::of(self.group.inner.client().native_client())
            .filter(|_| !self.group.inner.assignment_lost())
    }

    pub fn pause(&mut self, partition: usize) {
        self.seeks.remove(&partition);
        // If this fails the core drops the records that still come, and seeks when it resumes.
        self.group.inner.pause(&only(&self.topic, partition)).ok();
    }

    /// Reads on from `offset`. The seek also wakes the fetcher, which a bare resume does not.
    pub fn resume(&mut self, partition: usize, offset: i64) {
        self.seeks.insert(partition, offset);
        self.retry_seeks();
    }

    /// A seek fails while a newly assigned partition has not started fetching.
    pub fn retry_seeks(&mut self) {
        let TierConsumer { group, topic, seeks } = self;
        seeks.retain(|&partition, &mut offset| {
            group.inner.resume(&only(topic, partition)).is_err()
                || group.inner.seek(topic, partition as i32, Offset::Offset(offset), REQUEST_TIMEOUT).is_err()
        });
    }

    /// How far each partition has been handed over, transaction markers included.
    pub fn positions(&self) -> Vec<(usize, i64)> {
        let Ok(positions) = self.group.inner.position() else { return Vec::new() };
        let known = positions.elements().into_iter().filter_map(|element| match element.offset() {
            Offset::Offset(offset) => Some((element.partition() as usize, offset)),
            _ => None,
        });
        known.filter(|(partition, _)| !self.seeks.contains_key(partition)).collect()
    }

    pub fn log_start(&self, partition: usize) -> Option<i64> {
        log_start(self.group.inner.client().native_client(), &self.topic, partition as i32)
    }
}

pub(super) fn only(topic: &str, partition: usize) -> TopicPartitionList {
    list([(topic, partition, Offset::Invalid)])
}
