//! Whether each subscription's records are being posted.

use super::facts::Facts;
use super::findings::Severity::{Error, Note, Warning};
use super::findings::{Fault, Findings, Unread, fault_if};
use crate::protocol::subscription::{Calls, State};
use crate::server::ops::subscriptions::SubscriptionStatus;

/// A lag of this many records, and of more than a minute's calls, is worth a warning.
const FAR_BEHIND: u64 = 1000;

pub fn judge(facts: &Facts, findings: &mut Findings) {
    for SubscriptionStatus { group, state, problem, calls, topics, .. } in &facts.subscriptions {
        let problem = problem.as_deref().unwrap_or_default();
        let fault =
            |severity, message: &str, fix: &str| Ok(Some(Fault(severity, message.into(), fix.into())));
        let verdict = match state {
            None => Err(Unread::Failed("the routers' notes on their subscriptions cannot be read".into())),
            Some(State::Unserved) => fault(Error, "no router serves it", "retry-router run, with this file"),
            Some(State::Failing) => {
                fault(Error, &format!("it cannot run: {problem}"), "mend that; it is tried again by itself")
            }
            Some(State::Down) => fault(
                Error,
                &format!("its service is down: {problem}"),
                "mend the service, and the calls resume. If it is well and the records are bad, set stop_after = 0 until they have died",
            ),
            Some(State::Starting) => fault(Note, "it has yet to join its group", "none, unless that lasts"),
            Some(State::Running | State::Paused) => Ok(None),
        };
        findings.add("subscription", group, verdict);
        for paused in topics.iter().filter(|topic| topic.paused) {
            let fix = format!("retry-router resume {} --group {group}", paused.topic);
            findings.add(
                "subscription",
                group,
                fault(Note, &format!("{} is paused for it", paused.topic), &fix),
            );
        }
        // The finding above says why it has no lag to read.
        if *state == Some(State::Failing) {
            continue;
        }
        let Calls { done, failed, rejected } = calls;
        let lag = topics.iter().map(|topic| topic.lag).sum::<Option<u64>>();
        let verdict = lag.ok_or_else(|| Unread::Failed("its commits or its topics cannot be read".into())).map(|lag| {
            fault_if(
                *state == Some(State::Running) && lag > FAR_BEHIND.max(*done),
                Warning,
                format!("it is {lag} records behind. In the last minute {done} calls were done, {failed} failed and {rejected} were rejected"),
                "raise `concurrency` or `max_rate`, or make the service faster",
            )
        });
        findings.add("subscription_lag", group, verdict);
    }
}
