//! The status as `--json` and the API show it, of the origins that one caller has.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::held::HeldStatus;
use super::status::TierStatus;
use super::subscriptions::SubscriptionStatus;
use super::timers::TimerStatus;
use super::view::View;
use crate::kafka::clock;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::scope::{Key, Scope};
use crate::protocol::time::{Time, millis};
use crate::server::engine::config::{Config, Rights};
use crate::server::engine::holds::Holds;

pub struct Status {
    pub tiers: Vec<TierStatus>,
    pub holds: Arc<Holds>,
    pub held: Option<HeldStatus>,
    pub timers: Option<TimerStatus>,
    pub subscriptions: Vec<SubscriptionStatus>,
}

#[derive(Serialize, ToSchema)]
pub struct StatusReport {
    pub tiers: Vec<TierReport>,
    pub paused: Vec<PauseReport>,
    pub breakers: Vec<BreakerReport>,
    /// Null without the topic of held records.
    pub held: Option<HeldReport>,
    /// Null if timers are not in use.
    pub timers: Option<TimersReport>,
    /// Those of which the caller has every topic.
    pub subscriptions: Vec<SubscriptionStatus>,
}

#[derive(Serialize, ToSchema)]
pub struct TierReport {
    topic: String,
    delay_ms: i64,
    exists: bool,
    in_table: bool,
    can_be_deleted: bool,
    waiting: u64,
    /// Of those waiting. They may just have moved on, and be counted in another tier too.
    leaving: u64,
    overdue: u64,
    most_overdue_ms: i64,
    /// Of the records that were read.
    next_due: Option<Time>,
    /// False if not every record was read. `waiting` is then an upper bound, but a lower one for a caller who has
    /// only some origins.
    exact: bool,
    /// The offsets that its topic has ever used. Null for a caller who has only some origins.
    written: Option<i64>,
    /// Records a second, over the last minute. Only the API has it, from its second look on.
    incoming: Option<f64>,
}

#[derive(Serialize, ToSchema)]
pub struct PauseReport {
    origin: String,
    group: Option<String>,
    #[serde(flatten)]
    note: AuditNote,
    since: Time,
    until: Option<Time>,
    held: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct BreakerReport {
    origin: String,
    group: Option<String>,
    /// `open`, `recovering` or `past_max_hold`.
    state: &'static str,
    since: Time,
    /// When `max_hold` ends.
    until: Time,
    exception: Option<String>,
    held: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct HeldReport {
    topic: String,
    records: u64,
    exact: bool,
}

#[derive(Serialize, ToSchema)]
pub struct TimersReport {
    /// Null for a caller who has only some origins.
    live: Option<usize>,
    behind_ms: i64,
}

impl Status {
    pub fn report(&self, view: &View, config: &Config) -> StatusReport {
        let (now, rights) = (clock::wall(), &view.rights);
        let held = |key: fn(Scope) -> Key, scope: &Scope| {
            self.held.as_ref().map(|held| held.of(&key(scope.clone())))
        };
        let paused = self.holds.lasting_pauses(now).filter(|(scope, _)| rights.sees(&scope.origin));
        let paused = Vec::from_iter(paused.map(|(scope, pause)| PauseReport {
            origin: scope.origin.clone(),
            group: scope.group.clone(),
            note: pause.note.shown(),
            since: Time(pause.since),
            until: pause.until.map(Time),
            held: held(Key::Pause, scope),
        }));
        let breakers = self.holds.breakers.iter().filter(|(scope, _)| rights.sees(&scope.origin));
        let breakers = Vec::from_iter(breakers.map(|(scope, opening)| BreakerReport {
            origin: scope.origin.clone(),
            group: scope.group.clone(),
            state: opening.phase(now).as_str(),
            since: Time(opening.since),
            until: Time(opening.until),
            exception: opening.exception.clone(),
            held: held(Key::Breaker, scope),
        }));
        let own_held =
            paused.iter().map(|it| it.held).chain(breakers.iter().map(|it| it.held)).flatten().sum();
        StatusReport {
            tiers: self.tiers.iter().map(|status| tier_report(status, rights, config)).collect(),
            held: self.held.as_ref().map(|held| HeldReport {
                topic: config.names.held(),
                records: if rights.sees_all() { held.records } else { own_held },
                exact: held.exact,
            }),
            timers: self.timers.as_ref().map(|timers| TimersReport {
                live: rights.sees_all().then_some(timers.live),
                behind_ms: millis(timers.behind),
            }),
            subscriptions: self.subscriptions.iter().filter_map(|it| subscription_report(it, view)).collect(),
            paused,
            breakers,
        }
    }
}

fn tier_report(status: &TierStatus, rights: &Rights, config: &Config) -> TierReport {
    let counted = status.within(rights);
    let incoming = status.incoming.as_ref().map(|rates| {
        rates.iter().filter(|(origin, _)| rights.sees(origin)).fold(0.0, |sum, (_, rate)| sum + rate)
    });
    TierReport {
        topic: config.names.tier(status.tier),
        delay_ms: millis(status.tier.0),
        exists: status.exists,
        in_table: status.in_table,
        can_be_deleted: status.can_be_deleted(),
        waiting: counted.waiting,
        leaving: counted.leaving,
        overdue: counted.overdue,
        most_overdue_ms: millis(counted.most_overdue),
        next_due: counted.next_due,
        exact: status.is_exact(),
        written: rights.sees_all().then(|| status.ends.iter().sum()),
        incoming,
    }
}

/// Its calls and its problem are those of all its topics together.
fn subscription_report(status: &SubscriptionStatus, view: &View) -> Option<SubscriptionStatus> {
    let masked = |problem: &String| {
        status.topics.iter().fold(problem.clone(), |text, it| view.mask(&it.topic).failure_text(&text))
    };
    let is_seen = status.topics.iter().all(|it| view.rights.sees(&it.topic));
    is_seen.then(|| SubscriptionStatus { problem: status.problem.as_ref().map(masked), ..status.clone() })
}
