//! Before routing: wait for Kafka, make the missing topics, refuse unsafe ones, and read the pauses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::task::spawn_blocking;
use tracing::{info, warn};

use crate::kafka;
use crate::kafka::router::Cluster;
use crate::server::engine::config::{Config, Tier};
use crate::server::http::Health;
use crate::server::ops::pauses::PauseReader;
use crate::server::ops::topics::{Change, Hazard, Inventory, Plan, forgets_timers};

const RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum StartupError {
    #[error(transparent)]
    Kafka(#[from] kafka::Error),
    #[error("{0} does not exist or may not be seen{1}")]
    Missing(String, String),
    #[error("{}. `retry-router setup` corrects this", .0.join("; "))]
    Unsafe(Vec<String>),
    #[error("the brokers do not agree yet that the topic of the pauses exists")]
    Pauses,
}

/// Keeps trying for as long as it takes, unless a tier is unsafe.
pub async fn wait_for_topics(
    config: &Arc<Config>,
    cluster: &Cluster,
    health: &Health,
) -> anyhow::Result<(Inventory, PauseReader)> {
    let mut said = String::new();
    loop {
        let (cluster, config) = (cluster.clone(), config.clone());
        let find = move || -> Result<_, StartupError> {
            let inventory = prepare(&cluster, &config)?;
            let pauses = PauseReader::default().refreshed(&cluster, &config.names)?;
            if inventory.topics.contains_key(&config.names.pauses()) && !pauses.found_its_topic() {
                return Err(StartupError::Pauses);
            }
            Ok((inventory, pauses))
        };
        let problem = match spawn_blocking(find).await? {
            Ok(found) => return Ok(found),
            Err(error @ StartupError::Unsafe(_)) => bail!("refusing to run: {error}"),
            Err(error) => error.to_string(),
        };
        if problem != said {
            warn!("not ready, and still trying: {problem}");
            said.clone_from(&problem);
        }
        health.waiting(problem);
        tokio::time::sleep(RETRY).await;
    }
}

/// Succeeds once every tier of the table exists and is safe.
pub fn prepare(cluster: &Cluster, config: &Config) -> Result<Inventory, StartupError> {
    let mut inventory = Inventory::take(cluster, config)?;
    check_safety(config, &inventory)?;
    let mut why_not = "; create it with `retry-router setup`".to_owned();
    if config.topics.create {
        let plan = Plan::new(config, &inventory);
        let mut failures = plan.findings;
        let mut created = Vec::new();
        for change in &plan.changes {
            let Change::Create(topic) = change else { continue };
            match change.apply(cluster) {
                Ok(()) => {
                    info!(topic = topic.name, topic.partitions, topic.replication, "created a topic");
                    created.push(&topic.name);
                }
                Err(error) => failures.push(error.to_string()),
            }
        }
        // Brokers hear of a new topic a moment after the controller has made it.
        for _ in 0..20 {
            if created.iter().all(|name| inventory.topics.contains_key(*name)) {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
            inventory = inventory.refreshed(cluster, config)?;
        }
        if !failures.is_empty() {
            why_not = format!(": {}", failures.join("; "));
        }
    }
    let for_timers = || inventory.missing_for_timers(config).filter(|_| config.max_timers > 0);
    if let Some(name) = inventory.missing_tier(config).or_else(for_timers) {
        return Err(StartupError::Missing(name, why_not));
    }
    let tiers = config.tier_topics();
    let unreadable: Vec<String> = tiers.filter(|name| inventory.topics[name].settings.is_none()).collect();
    if !unreadable.is_empty() && !cluster.mock {
        warn!(
            tiers = unreadable.join(" "),
            "may not read these tiers' settings (DescribeConfigs), so cannot tell whether they are safe"
        );
    }
    let shared = config.names.shared_dead_letters();
    if inventory.topics.get(&shared).is_none_or(|topic| topic.is_compacted()) {
        warn!(
            "{shared} is missing or compacted, so dead letters may wait in the tiers; `retry-router setup` corrects this"
        );
    }
    let pauses = config.names.pauses();
    if !inventory.topics.contains_key(&pauses) {
        warn!("{pauses} is missing, so no origin can be paused; `retry-router setup` corrects this");
    }
    for warning in config.warnings() {
        warn!("{warning}");
    }
    check_safety(config, &inventory)?;
    Ok(inventory)
}

pub fn check_safety(config: &Config, inventory: &Inventory) -> Result<(), StartupError> {
    let (names, topics) = (&config.names, &inventory.topics);
    let tiers = config.table.levels.iter().map(|&tier| (names.tier(tier), tier));
    let timed = inventory.missing_for_timers(config).is_none();
    let mut found = Vec::new();
    for (name, tier) in tiers.chain(timed.then(|| (names.timers(), Tier::TIMERS))) {
        let effects = Hazard::ALL.into_iter().filter_map(|hazard| hazard.found_in(tier, topics.get(&name)?));
        found.extend(effects.map(|effect| format!("on {name}, {effect}")));
    }
    let state = names.timer_state();
    if timed && let Some(effect) = topics.get(&state).and_then(forgets_timers) {
        found.push(format!("on {state}, {effect}"));
    }
    if found.is_empty() { Ok(()) } else { Err(StartupError::Unsafe(found)) }
}
