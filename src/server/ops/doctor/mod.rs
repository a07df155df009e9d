//! Audits for whatever can lose or delay a record: gather the facts, then judge them.

mod applications;
mod brokers;
mod client;
mod facts;
mod findings;
mod subscriptions;
mod tiers;
mod topics;

pub use client::audit_client;
pub use findings::{Finding, Severity};

use crate::kafka::{self, router::Cluster};
use crate::server::engine::config::Config;
use facts::Facts;
use findings::Findings;

pub fn audit_cluster(config: &Config, cluster: &Cluster) -> Result<Vec<Finding>, kafka::Error> {
    let facts = Facts::gather(config, cluster)?;
    let mut findings = Findings::default();
    topics::judge(config, &facts, &mut findings);
    brokers::judge(&facts, &mut findings);
    tiers::judge(config, &facts, &mut findings);
    subscriptions::judge(&facts, &mut findings);
    applications::judge(&facts, &mut findings);
    Ok(findings.finish())
}
