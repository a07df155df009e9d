//! The group consumer of one topic, whose partitions can be paused and sought.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::thread::Thread;

use rdkafka::consumer::Consumer;
use rdkafka::{ClientConfig, Offset};
use tokio::sync::oneshot;

use super::cluster::Cluster;
use super::settings::{FETCH_WAIT, FULL_FETCH};
use crate::kafka::consumer::{ConsumerEvent, GroupConsumer, only, read_commits};
use crate::kafka::error::{Error, REQUEST_TIMEOUT};
use crate::kafka::logs;
use crate::kafka::raw::clients::member_id;
use crate::kafka::raw::fetches::{Fetches, set_fetch_wait};
use crate::kafka::raw::router::{GroupMetadata, log_start};
use crate::kafka::settings::Settings;
use crate::kafka::state::{ErrorClass, FetchPace, GroupAction, GroupEvent, RequestError, TopicPartition};
use crate::kafka::threads::lock;
use crate::protocol::time::Tick;

pub struct TierConsumer {
    // Before `group`, which it must not outlive.
    fetches: Fetches,
    group: GroupConsumer,
    pub topic: Arc<str>,
    /// Resumed partitions that are not yet at their offset. Their records must not be handed
    /// over: the core would take the offsets skipped for gaps.
    seeks: BTreeMap<usize, i64>,
    /// Other routers' partitions that are known to have a commit.
    committed: Arc<Mutex<BTreeSet<usize>>>,
    is_static: bool,
    is_kip_848: bool,
    /// The group's last event, if any, left it outside the group.
    is_outside: bool,
    /// A named consumer's id at its last assignment; empty if it had been dropped again by then.
    member_id: Option<String>,
    /// An event that waits behind [`GroupEvent::Rejoined`].
    deferred: Option<ConsumerEvent>,
    /// Unless its fetches always gather records, or the operator has said what they wait for.
    pace: Option<FetchPace>,
}

/// What a [`TierConsumer`] is made from. Making one may block, as on a certificate's file.
#[derive(Clone)]
pub struct Subscription {
    config: ClientConfig,
    pub topic: Arc<str>,
    is_static: bool,
    is_kip_848: bool,
    is_paced: bool,
}

impl Subscription {
    /// Under an `instance` name, a restarted router gets its partitions back at once.
    pub fn new(settings: &Settings, topic: &str, batched: bool, instance: Option<&str>) -> Subscription {
        let (mut config, is_kip_848) = (settings.tier_consumer(topic, batched), settings.is_kip_848());
        // A KIP-848 group refuses the newcomer, until the session of the one that crashed has ended.
        let name = instance.filter(|_| !is_kip_848);
        name.map(|name| config.set("group.instance.id", name));
        let is_paced = !batched
            && ["fetch.wait.max.ms", "fetch.min.bytes"].iter().all(|key| settings.get(key).is_none());
        Subscription { config, topic: topic.into(), is_static: name.is_some(), is_kip_848, is_paced }
    }

    /// For an owner that may not poll for minutes.
    pub fn patient(mut self) -> Subscription {
        let usual = self.config.get("max.poll.interval.ms").and_then(|ms| ms.parse().ok()).unwrap_or(0);
        self.config.set("max.poll.interval.ms", usual.max(120_000u64).to_string());
        self
    }

    /// `reader` is unparked when there is something to poll.
    pub fn join(&self, reader: Thread) -> Result<TierConsumer, Error> {
        let woken = reader.clone();
        let mut group = GroupConsumer::join(&self.config, &[&self.topic], move || woken.unpark())?;
        (group.start, group.leaves) = (Offset::Beginning, self.is_static);
        let fetches = Fetches::new(group.inner.client().native_client(), reader);
        Ok(TierConsumer {
            fetches,
            group,
            topic: self.topic.clone(),
            seeks: BTreeMap::new(),
            committed: Arc::default(),
            is_static: self.is_static,
            is_kip_848: self.is_kip_848,
            is_outside: true,
            member_id: None,
            deferred: None,
            pace: self.is_paced.then(FetchPace::default),
        })
    }
}

impl TierConsumer {
    /// The group's next event.
    pub fn poll_group(&mut self) -> Option<ConsumerEvent> {
        if self.deferred.is_some() {
            return self.deferred.take();
        }
        // In a KIP-848 group, librdkafka does not report an assignment that is empty.
        let has_joined = || self.is_kip_848 && self.is_outside && self.group_metadata().is_some();
        let event =
            self.group.poll().or_else(|| has_joined().then_some(ConsumerEvent::Group(GroupEvent::Joined)));
        match event {
            Some(ConsumerEvent::Group(GroupEvent::Joined | GroupEvent::Assigned(_))) => {
                self.is_outside = false
            }
            Some(ConsumerEvent::Group(GroupEvent::Lost(_))) => self.is_outside = true,
            _ => {}
        }
        if event.as_ref().is_some_and(|event| self.has_rejoined(event)) {
            self.deferred = event;
            return Some(ConsumerEvent::Group(GroupEvent::Rejoined));
        }
        event
    }

    /// It goes by the member id, because librdkafka does not tell a consumer with no partitions that it was dropped.
    fn has_rejoined(&mut self, event: &ConsumerEvent) -> bool {
        let ends_join = matches!(
            event,
            ConsumerEvent::Group(GroupEvent::Assigned(_))
                | ConsumerEvent::Error(RequestError { class: ErrorClass::Fatal, .. })
        );
        if !ends_join || !self.is_static {
            return false;
        }
        let id = member_id(self.group.inner.client().native_client()).unwrap_or_default();
        self.member_id.replace(id.clone()).is_some_and(|earlier| earlier != id)
    }

    /// The next record, or error in reading one.
    pub fn poll_records(&mut self) -> Option<ConsumerEvent> {
        let (partition, read) = std::iter::from_fn(|| self.fetches.poll())
            .find(|(partition, _)| !self.seeks.contains_key(partition))?;
        let read = read.map_err(|(code, reason)| {
            logs::error(&format!("{} partition {partition}: {reason}", self.topic));
            code.into()
        });
        self.pace.iter_mut().for_each(FetchPace::handle_record);
        Some(ConsumerEvent::read(partition, read))
    }

    /// Suits its fetches to the traffic since the last call.
    pub fn review_pace(&mut self, partitions: usize, brokers: usize, now: Tick) {
        let Some(pace) = &mut self.pace else { return };
        if pace.wait() != pace.review(partitions, brokers, now) {
            let (wait, bytes) = pace.wait().map_or((FETCH_WAIT, 1), |wait| (wait, FULL_FETCH));
            set_fetch_wait(self.group.inner.client().native_client(), wait, bytes);
        }
    }

    pub fn execute(&mut self, action: GroupAction) -> Result<(), Error> {
        if let GroupAction::Assign(starts) = &action {
            let native = self.group.inner.client().native_client();
            starts.iter().for_each(|(of, _)| self.fetches.add(native, &of.topic, of.partition as i32));
        }
        if let GroupAction::Release { partitions, .. } = &action {
            self.seeks.retain(|&sought, _| partitions.iter().all(|released| released.partition != sought));
        }
        self.group.execute(action)
    }

    pub fn close(self) -> oneshot::Receiver<()> {
        drop(self.fetches);
        self.group.close()
    }

    /// Its place in the group, for a transaction to be fenced by. `None` if it has none.
    pub fn group_metadata(&self) -> Option<GroupMetadata> {
        GroupMetadata::of(self.group.inner.client().native_client())
            .filter(|_| !self.group.inner.assignment_lost())
    }

    /// A call for another thread, which finds those of the topic's partitions that no router is known to serve.
    /// A router commits each partition as soon as it has read from it, so these have records and no commit.
    ///
    /// A consumer with no partitions of its `own` has no lease. It gives partition 0 if its group does not answer.
    pub fn find_unserved(
        &self,
        own: Vec<usize>,
    ) -> impl FnOnce(&Cluster) -> Result<Vec<usize>, Error> + use<> {
        let (consumer, topic, committed) =
            (Arc::downgrade(&self.group.inner), self.topic.clone(), self.committed.clone());
        move |cluster| {
            let is_known = |partition: &usize| {
                own.contains(partition)
                    || lock(&committed).contains(partition) && (*partition > 0 || !own.is_empty())
            };
            let mut lacking = Vec::new();
            // One at a time, because the answer waits until none that was asked for is in a transaction.
            for partition in (0..cluster.partitions(&topic)?).filter(|it| !is_known(it)) {
                let Some(consumer) = consumer.upgrade() else { break };
                match read_commits(&consumer, vec![TopicPartition { topic: topic.clone(), partition }])
                    .as_deref()
                {
                    Ok([(_, Some(_))]) => drop(lock(&committed).insert(partition)),
                    Ok(_) => lacking.push((topic.to_string(), partition)),
                    Err(_) if own.is_empty() && partition == 0 => return Ok(vec![0]),
                    Err(_) => break,
                }
            }
            let logs = lacking.iter().zip(cluster.offsets(&lacking)?);
            Ok(logs.filter(|(_, log)| !log.is_empty()).map(|((_, partition), _)| *partition).collect())
        }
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
        let TierConsumer { group, topic, seeks, .. } = self;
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
