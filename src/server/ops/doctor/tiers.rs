//! Checks that records are moving.

use super::facts::{Facts, OPEN_TOO_LONG};
use super::findings::Severity::Error;
use super::findings::{Findings, Unread, fault_if};
use crate::server::engine::config::Config;

pub fn judge(config: &Config, facts: &Facts, findings: &mut Findings) {
    let served = facts.inventory.tiers(config);
    for (&tier, found) in &facts.tiers {
        let name = config.names.tier(tier);
        let fix = if served.contains(&tier) {
            "retry-router run"
        } else {
            "add its delay to `levels` and run `retry-router setup`, or delete the topic"
        };
        let unserved = found
            .members
            .clone()
            .map(|members| fault_if(members == 0, Error, "no router is in its consumer group", fix));
        findings.add("unserved_tier", &name, unserved);

        let held = found.held.clone().map(|held| {
            let message = format!("a transaction that has been open for over {OPEN_TOO_LONG:?} holds up partitions {held:?}");
            let fix = format!(
                "end the producer that this shows, or wait for its timeout: kafka-transactions.sh --bootstrap-server {} describe-producers --topic {name} --partition {}",
                facts.bootstrap,
                held.first().unwrap_or(&0)
            );
            fault_if(!held.is_empty(), Error, message, fix)
        });
        findings.add("open_transaction", &name, held);

        let overdue =
            found.status.as_ref().map_err(Unread::clone).map(|status| status.all()).and_then(|status| {
                if status.overdue == 0 && status.waiting > 0 && status.next_due.is_none() {
                    return Err(Unread::Failed("its records could not be read".to_owned()));
                }
                let message = format!(
                    "{} records are overdue, by up to {} s",
                    status.overdue,
                    status.most_overdue.as_secs()
                );
                Ok(fault_if(
                    status.overdue > 0,
                    Error,
                    message,
                    "retry-router run  # or, if routers are running, see their /readyz and logs",
                ))
            });
        findings.add("overdue", &name, overdue);
    }
}
