//! Before routing: wait for Kafka, make the missing topics, refuse unsafe ones, and read the pauses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tracing::{info, warn};

use crate::kafka;
use crate::kafka::router::Cluster;
use crate::server::engine::config::Config;
use crate::server::engine::config::topics::RETENTION_BYTES;
use crate::server::http::Health;
use crate::server::ops::pauses::PauseReader;
use crate::server::ops::topics::{Inventory, NEEDED, Plan, Scope, TopicState, tier_hazards, timer_hazards};

const RETRY: Duration = Duration::from_secs(2);
/// Longer, because the cluster may refuse them for good.
const TIMERS_RETRY: Duration = Duration::from_secs(10);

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
            let inventory = prepare(&cluster, &config, false)?;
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

/// Succeeds once every tier of the table exists and is safe, and the timers' topics too if it `needs_timers`.
pub fn prepare(cluster: &Cluster, config: &Config, needs_timers: bool) -> Result<Inventory, StartupError> {
    let before = Inventory::take(cluster, config)?;
    refuse(tier_hazards(config, &before))?;
    let (plan, inventory) = make_missing(cluster, config, before)?;
    let for_timers = || inventory.missing_for_timers(config).filter(|_| needs_timers);
    if let Some(name) = inventory.missing_tier(config).or_else(for_timers) {
        let why_not = match [plan.failures, plan.findings].concat().join("; ") {
            reasons if reasons.is_empty() => "; create it with `retry-router setup`".to_owned(),
            reasons => format!(": {reasons}"),
        };
        return Err(StartupError::Missing(name, why_not));
    }
    refuse(tier_hazards(config, &inventory))?;
    if needs_timers {
        refuse(timer_hazards(config, &inventory))?;
    }
    plan.failures.iter().chain(&plan.findings).for_each(|problem| warn!("{problem}"));
    if !cluster.mock {
        warn_of_tiers(config, &inventory);
    }
    warn_of_the_rest(config, &inventory);
    Ok(inventory)
}

/// For a router that has started without the timers' topics: tries again until they exist, or are not wanted.
pub async fn make_timer_topics(config: watch::Receiver<Arc<Config>>, cluster: Cluster) {
    loop {
        tokio::time::sleep(TIMERS_RETRY).await;
        let (config, cluster) = (config.borrow().clone(), cluster.clone());
        if config.max_timers == 0 || !config.topics.create {
            return;
        }
        let exist = spawn_blocking(move || -> Result<bool, kafka::Error> {
            let (_, after) = make_missing(&cluster, &config, Inventory::take(&cluster, &config)?)?;
            Ok(after.missing_for_timers(&config).is_none())
        });
        if matches!(exist.await, Ok(Ok(true))) {
            return;
        }
    }
}

/// Returns what it tried, and the topics as they then are.
fn make_missing(
    cluster: &Cluster,
    config: &Config,
    before: Inventory,
) -> Result<(Plan, Inventory), kafka::Error> {
    if !config.topics.create {
        return Ok((Plan::default(), before));
    }
    let mut plan = Plan::new(config, &before, cluster, Scope::MissingTopics);
    let after = plan.apply(cluster, config, before)?;
    for topic in plan.created() {
        info!(topic = topic.name, topic.partitions, topic.replication, "created a topic");
    }
    // A try that makes nothing says nothing, so that nothing is said again and again.
    for remark in plan.created().next().map(|_| plan.remarks(config, &after)).unwrap_or_default() {
        if remark.is_finding { warn!("{}", remark.text) } else { info!("{}", remark.text) }
    }
    Ok((plan, after))
}

pub fn refuse(hazards: Vec<String>) -> Result<(), StartupError> {
    if hazards.is_empty() { Ok(()) } else { Err(StartupError::Unsafe(hazards)) }
}

fn warn_of_tiers(config: &Config, inventory: &Inventory) {
    let warn_of = |which: &dyn Fn(&TopicState) -> bool, message: &str| {
        let tiers: Vec<String> = config.tier_topics().filter(|name| which(&inventory.topics[name])).collect();
        if !tiers.is_empty() {
            warn!(tiers = tiers.join(" "), "{message}");
        }
    };
    warn_of(
        &|tier| tier.settings.is_none(),
        "may not read these tiers' settings (DescribeConfigs), so cannot tell whether they are safe",
    );
    warn_of(
        &|tier| tier.settings.is_some() && NEEDED.iter().any(|key| tier.setting(key).is_none()),
        "the cluster hides some of these tiers' settings, so cannot tell whether they are safe; `retry-router doctor` says which",
    );
    warn_of(
        &|tier| tier.number::<u64>(RETENTION_BYTES).is_some(),
        "retention.bytes lets a backlog push records out of these tiers; `retry-router setup` corrects this",
    );
}

fn warn_of_the_rest(config: &Config, inventory: &Inventory) {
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
    let breakers = config.names.breakers();
    if config.policies.have_a_breaker() && !inventory.topics.contains_key(&breakers) {
        warn!("{breakers} is missing, so no breaker opens; `retry-router setup` corrects this");
    }
    if let Some(name) = inventory.missing_for_timers(config).filter(|_| config.max_timers > 0) {
        warn!("{name} is missing, so no timer fires; `retry-router setup` corrects this");
    }
    for warning in config.warnings() {
        warn!("{warning}");
    }
}
