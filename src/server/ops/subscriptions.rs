//! The subscriptions' lag, from their commits, and their state and calls, from the routers' notes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::parallel::in_parallel;
use crate::kafka::router::{Cluster, GroupReader};
use crate::kafka::{self, clock};
use crate::protocol::ledger::{Checkpoint, Ledger};
use crate::protocol::scope::Scope;
use crate::protocol::subscription::{Calls, RouterNote, Served, State};
use crate::protocol::time::Time;
use crate::server::engine::config::{Config, Names, Start, Subscription};
use crate::server::engine::holds::Holds;

/// A router writes a note at least this often.
pub const NOTE_INTERVAL: Duration = Duration::from_secs(6);
const NOTE_LASTS: Duration = Duration::from_secs(20);
/// Only this many of the newest notes are read.
const MAX_NOTES: i64 = 500;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SubscriptionStatus {
    pub group: String,
    pub ordered: bool,
    /// Null if the routers' notes cannot be read.
    pub state: Option<State>,
    pub problem: Option<String>,
    /// How many tell of it.
    pub routers: usize,
    /// In the last minute.
    pub calls: Calls,
    pub topics: Vec<TopicStatus>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct TopicStatus {
    pub topic: String,
    pub return_topic: String,
    /// Of the two together. Null if it cannot be read.
    pub lag: Option<u64>,
    pub paused: bool,
}

impl SubscriptionStatus {
    pub fn needs_attention(&self) -> bool {
        matches!(self.state, Some(State::Unserved | State::Down | State::Failing))
    }
}

/// Keeps a client for each group.
#[derive(Default)]
pub struct SubscriptionReader(BTreeMap<String, GroupReader>);

impl SubscriptionReader {
    /// What cannot be read is left out, because the tiers matter more.
    pub fn read(&mut self, config: &Config, cluster: &Cluster, holds: &Holds) -> Vec<SubscriptionStatus> {
        self.0.retain(|group, _| config.subscriptions.contains_key(group));
        if config.subscriptions.is_empty() {
            return Vec::new();
        }
        for group in config.subscriptions.keys() {
            if !self.0.contains_key(group) {
                self.0.extend(GroupReader::new(&cluster.settings, group).map(|it| (group.clone(), it)));
            }
        }
        let notes = notes(cluster, &config.names).ok().flatten();
        in_parallel(config.subscriptions.values(), |subscription @ Subscription { group, .. }| {
            let served: Vec<&Served> = notes.iter().flatten().filter(|it| it.group == *group).collect();
            let worst = served.iter().max_by_key(|it| it.state);
            let topics = subscription.topics.iter().map(|topic| TopicStatus {
                topic: topic.clone(),
                return_topic: config.names.return_topic(group, topic),
                lag: self
                    .0
                    .get(group)
                    .and_then(|it| Some(lag(it, cluster, subscription, topic, &config.names).ok()?.records)),
                paused: holds.pause(&Scope::new(topic, Some(group)), clock::wall()).is_some(),
            });
            SubscriptionStatus {
                group: group.clone(),
                ordered: subscription.ordered,
                state: notes.as_ref().map(|_| worst.map_or(State::Unserved, |it| it.state)),
                problem: worst.and_then(|it| it.problem.clone()),
                routers: served.len(),
                calls: served
                    .iter()
                    .fold(Calls::default(), |sum, it| sum.join(it.calls, u64::saturating_add)),
                topics: topics.collect(),
            }
        })
    }
}

/// What each running router last said. `None` without the notes' topic.
fn notes(cluster: &Cluster, names: &Names) -> Result<Option<Vec<Served>>, kafka::Error> {
    let topic = names.subscriptions();
    if !cluster.has_topic(&topic)? {
        return Ok(None);
    }
    let (Range { start, end }, now) = (cluster.offsets(&[(topic.clone(), 0)])?.remove(0), clock::wall());
    let mut latest = BTreeMap::new();
    for fetched in cluster.reader(&topic)?.records(start.max(end - MAX_NOTES)..end)? {
        let note = fetched?.record.value().and_then(|value| serde_json::from_slice::<RouterNote>(value).ok());
        let note = note.filter(|note| now.since(Time(note.time)) <= NOTE_LASTS);
        latest.extend(note.map(|note| (note.router, note.subscriptions)));
    }
    Ok(Some(latest.into_values().flatten().collect()))
}

/// Of a topic and its return topic together.
pub struct Lag {
    /// The offsets that the group has yet to finish.
    pub records: u64,
    pub partitions: usize,
}

pub fn lag(
    reader: &GroupReader,
    cluster: &Cluster,
    subscription: &Subscription,
    topic: &str,
    names: &Names,
) -> Result<Lag, kafka::Error> {
    let mut lag = Lag { records: 0, partitions: 0 };
    for (topic, start) in
        [(topic, subscription.start), (&names.return_topic(&subscription.group, topic), Start::Earliest)]
    {
        let commits = reader.topic_commits(topic)?;
        lag.partitions += commits.len();
        if start == Start::Latest && commits.iter().all(|(_, commit)| commit.is_none()) {
            continue;
        }
        let partitions: Vec<_> = commits.iter().map(|(it, _)| (topic.to_owned(), it.partition)).collect();
        for ((_, commit), Range { start, end }) in commits.into_iter().zip(cluster.offsets(&partitions)?) {
            let commit = commit.filter(|commit| commit.offset <= end);
            let mut ledger = Ledger::new(commit.map(|it| Checkpoint::decode(topic, &it)).unwrap_or_default());
            ledger.skip_to(start);
            lag.records += ledger.unread(end);
        }
    }
    Ok(lag)
}
