//! Everything that the audit reads from the cluster. Each fact may have been refused.

use std::collections::BTreeMap;
use std::time::Duration;

use super::findings::{Known, Unread};
use crate::kafka::clock;
use crate::kafka::router::{Cluster, TopicSettings};
use crate::kafka::state::ProducerKind;
use crate::kafka::{self, Settings, Writer};
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::config::{Config, Tier};
use crate::server::ops::parallel::in_parallel;
use crate::server::ops::pauses;
use crate::server::ops::status::{Depth, TierScan, TierStatus};
use crate::server::ops::subscriptions::{SubscriptionReader, SubscriptionStatus};
use crate::server::ops::suspects::{Suspect, SuspectReader};
use crate::server::ops::topics::{Inventory, TopicState};

/// A transaction that stays open for this long is holding its partition up.
pub const OPEN_TOO_LONG: Duration = Duration::from_secs(2);

pub struct Facts {
    pub bootstrap: String,
    pub inventory: Inventory,
    pub brokers: BTreeMap<i32, BrokerFacts>,
    pub tiers: BTreeMap<Tier, TierFacts>,
    /// `None` without their topic.
    pub suspects: Option<Known<Vec<Suspect>>>,
    pub subscriptions: Vec<SubscriptionStatus>,
}

pub struct BrokerFacts {
    pub settings: Known<TopicSettings>,
    /// How far its clock is ahead of this machine's, at the least, in milliseconds.
    /// `None` if it leads no partition of a tier, so that its clock does not matter.
    pub skew: Option<Known<i64>>,
}

pub struct TierFacts {
    pub members: Known<usize>,
    /// The partitions that an open transaction holds up.
    pub held: Known<Vec<usize>>,
    pub status: Known<TierStatus>,
}

fn known<T>(result: Result<T, kafka::Error>) -> Known<T> {
    result.map_err(|error| Unread::Failed(error.to_string()))
}

impl Facts {
    pub fn gather(config: &Config, cluster: &Cluster) -> Result<Facts, kafka::Error> {
        let settings = &cluster.settings;
        let stable = Cluster::stable(settings)?;
        let inventory = Inventory::take(cluster, config)?;
        // Its first request ends the connection that it was made on.
        stable.layout()?;
        let existing = inventory
            .topics
            .iter()
            .filter_map(|(name, topic)| Some((config.names.tier_of(name)?, name, topic.partitions.len())));
        let tiers: BTreeMap<Tier, TierFacts> = in_parallel(existing, |(tier, name, partitions)| {
            let members = known(cluster.group_members(name));
            let held = known(held_up(name, partitions, cluster, &stable));
            let scan = TierScan::start(tier, partitions, config, cluster);
            let status = known(scan.and_then(|scan| scan.finish(Depth::USUAL, &|_, _| {})));
            (tier, TierFacts { members, held, status })
        });
        let skews = skews(config, settings, &inventory);
        let brokers = inventory.brokers.iter().map(|&id| {
            let skew = skews.as_ref().map(|skews| skews.get(&id).copied()).map_err(Unread::clone).transpose();
            (id, BrokerFacts { settings: known(cluster.broker_settings(id)), skew })
        });
        let suspects = inventory.topics.get(&config.names.suspects());
        let suspects =
            suspects.map(|_| known(SuspectReader::default().read(cluster, &config.names, clock::wall())));
        let holds =
            config.subscriptions.first_key_value().and_then(|_| pauses::read(cluster, &config.names).ok());
        Ok(Facts {
            subscriptions: SubscriptionReader::default().read(config, cluster, &holds.unwrap_or_default()),
            bootstrap: settings.brokers().to_owned(),
            brokers: brokers.collect(),
            tiers,
            suspects,
            inventory,
        })
    }
}

/// Partitions whose last stable offset stays behind their end.
fn held_up(
    topic: &str,
    partitions: usize,
    cluster: &Cluster,
    stable: &Cluster,
) -> Result<Vec<usize>, kafka::Error> {
    let all: Vec<_> = (0..partitions).map(|partition| (topic.to_owned(), partition)).collect();
    let (ends, first) = (cluster.offsets(&all)?, stable.offsets(&all)?);
    let mut held: Vec<usize> = (0..partitions).filter(|&p| first[p].end < ends[p].end).collect();
    if !held.is_empty() {
        std::thread::sleep(OPEN_TOO_LONG);
        let later = stable.offsets(&all)?;
        held.retain(|&p| later[p].end == first[p].end);
    }
    Ok(held)
}

/// Kafka has no request for a broker's time, so each one that leads a partition of a tier stamps
/// a record there, which is then aborted. Routers never see it. The longest tier is preferred,
/// where even a transaction left open would delay nothing.
fn skews(config: &Config, settings: &Settings, inventory: &Inventory) -> Known<BTreeMap<i32, i64>> {
    let mut tiers = config
        .table
        .levels
        .iter()
        .filter_map(|&tier| inventory.topics.get_key_value(&config.names.tier(tier)));
    let mut led = BTreeMap::new();
    for (name, tier) in tiers.clone().filter(|(_, tier)| tier.stamps_records() == Some(true)) {
        led.extend(
            tier.partitions
                .iter()
                .enumerate()
                .filter_map(|(p, state)| Some((state.leader?, (name.as_str(), p)))),
        );
    }
    if led.is_empty() {
        let hides = |(_, tier): (_, &TopicState)| tier.settings.is_some() && tier.stamps_records().is_none();
        return Err(match tiers.any(hides) {
            true => Unread::Hidden {
                what: "whether a tier has LogAppendTime, without which no clock can be read",
                needed: false,
            },
            false => Unread::Failed(
                "it takes a tier that is known to have LogAppendTime to read a broker's clock".to_owned(),
            ),
        });
    }
    // The first write to each broker waits for a connection, so the second is the one to time.
    let partitions: Vec<_> = led.values().chain(led.values()).copied().collect();
    let stamps = known(stamp(&partitions, config, settings))?;
    let skews = stamps[led.len()..]
        .iter()
        .map(|[sent, stamped, acknowledged]| stamped.0 - stamped.0.clamp(sent.0, acknowledged.0.max(sent.0)));
    Ok(led.into_keys().zip(skews).collect())
}

/// Has each of these partitions stamp a record, in a transaction that is then aborted.
/// Returns the times at which each was sent, stamped and acknowledged.
fn stamp(
    partitions: &[(&str, usize)],
    config: &Config,
    settings: &Settings,
) -> Result<Vec<[Time; 3]>, kafka::Error> {
    let id = config.names.transactional_id(&format!("{:016x}", fastrand::u64(..)), 0);
    let writer = Writer::open(&settings.router_producer(ProducerKind::Shared, Some(&id)), None)?;
    let failed = |error| kafka::Error::request("write to the tiers", error);
    writer.begin().map_err(failed)?;
    let stamp = |&(topic, partition)| {
        let sent = clock::wall();
        let stamped = writer.write_each(&[(topic, Some(partition), &Record::new(None, None, 0))]).remove(0).0;
        Ok([sent, stamped.map_err(failed)?.time, clock::wall()])
    };
    let stamps = partitions.iter().map(stamp).collect();
    writer.abort().ok();
    stamps
}
