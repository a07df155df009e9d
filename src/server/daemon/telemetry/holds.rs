//! The gauges of the pauses and the breakers. Only a pause or an opening makes their labels.

use metrics::{Label, describe_gauge, gauge};

use crate::protocol::audit_note::AuditNote;
use crate::protocol::breaker::{Opening, Phase};
use crate::protocol::scope::Scope;

const PAUSED: &str = "retry_router_paused";
const BREAKER: &str = "retry_router_breaker";
const OPENED: &str = "retry_router_breaker_opened_timestamp_seconds";

pub fn describe() {
    describe_gauge!(PAUSED, "1 while an origin or one of its groups is paused, with who did it and why.");
    describe_gauge!(BREAKER, "1 while a breaker is in this state, with the failure that it opened on.");
    describe_gauge!(OPENED, "When a breaker opened, as a Unix time; 0 once it has closed.");
}

pub fn paused(scope: &Scope, note: Option<&AuditNote>, is_so: bool) {
    let noted =
        Vec::from_iter(note.into_iter().flat_map(|note| [("by", &*note.by), ("reason", &*note.reason)]));
    gauge!(PAUSED, labels(scope, &noted)).set(u8::from(is_so));
}

pub fn breaker(scope: &Scope, opening: &Opening, phase: Phase, is_so: bool) {
    let exception = opening.exception.as_deref().unwrap_or("(none)");
    gauge!(BREAKER, labels(scope, &[("exception", exception), ("state", phase.as_str())]))
        .set(u8::from(is_so));
    let opened = if is_so { opening.since as f64 / 1000.0 } else { 0.0 };
    gauge!(OPENED, labels(scope, &[("exception", exception)])).set(opened);
}

fn labels(Scope { origin, group }: &Scope, more: &[(&'static str, &str)]) -> Vec<Label> {
    let all = [("origin", &**origin)].into_iter().chain(group.as_deref().map(|group| ("group", group)));
    all.chain(more.iter().copied()).map(|(key, value)| Label::new(key, value.to_owned())).collect()
}
