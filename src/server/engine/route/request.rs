//! What a record's headers and its policy ask for: when it is due, or why it is a dead letter.

use std::time::Duration;

use super::Entry;
use crate::protocol::headers::{Cause, Contract, HopNote, Name, value};
use crate::protocol::time::{Time, whole_units};
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::{Breaker, Config, Policy};

/// Jitter keeps this far from `expires_at`, because every delivery is a little late.
const JITTER_MARGIN: Duration = Duration::from_secs(1);

enum Timing {
    Hop(HopNote),
    Scheduled(Time),
    /// With its own delay, or else its policy's.
    Failure(Option<Duration>),
}

pub(super) struct Request<'a> {
    pub policy: &'a Policy,
    pub breaker: Option<&'a Breaker>,
    timing: Timing,
    pub retry_count: u64,
    retryable: bool,
    pub expires_at: Option<Time>,
    /// Read only where `max_age` needs it.
    first_failure: Option<Time>,
    pub return_to: Option<String>,
    /// It is a failure that an open breaker excuses, so it gets the same retry again.
    pub excused: bool,
    /// An ordered subscription has given it all its retries.
    is_last: bool,
    is_subscribed: bool,
}

impl<'a> Request<'a> {
    pub fn read(
        headers: &Contract<'_>,
        note: Option<HopNote>,
        origin: &Origin<'_>,
        entered: Time,
        config: &'a Config,
    ) -> Result<Request<'a>, String> {
        read_partition(headers)?;
        let retry_count = headers.read(Name::RetryCount, value::count)?.unwrap_or(0);
        let policy = config.policies.of(origin.name, headers.record);
        // A note stands whatever `max_delay` has become.
        let timing = match note {
            Some(note) => Timing::Hop(HopNote { dead: false, ..note }),
            None => read_timing(headers, entered, config)?,
        };
        let ages = policy.max_age.is_some() && matches!(timing, Timing::Failure(_)) && !origin.afresh;
        Ok(Request {
            policy,
            breaker: config.policies.breaker_policy(policy, origin.name, headers.record).breaker.as_ref(),
            timing,
            retry_count: if origin.afresh { 0 } else { retry_count },
            retryable: headers.read(Name::Retryable, value::boolean)?.unwrap_or(true),
            expires_at: headers.read(Name::ExpiresAt, value::time)?,
            first_failure: if ages { headers.read(Name::FirstFailureTime, value::time)? } else { None },
            return_to: match &origin.subscription {
                Some(topic) => Some(topic.clone()),
                None => read_return_topic(headers, origin.name, policy)?,
            },
            is_subscribed: origin.subscription.is_some(),
            is_last: origin.subscription.is_some() && headers.mark().is_some_and(|mark| mark.is_last),
            excused: false,
        })
    }

    pub fn is_failure(&self) -> bool {
        matches!(self.timing, Timing::Failure(_))
    }

    pub fn judge(
        &self,
        entry: Entry,
        config: &Config,
        catalog: &Catalog,
        now: Time,
    ) -> Result<HopNote, (Cause, String)> {
        if !self.retryable {
            return Err((Cause::Rejected, "The application marked the record retryable=false.".into()));
        }
        self.unexpired(now)?;
        if self.is_last && self.is_failure() {
            let detail = format!(
                "The record failed with retry_count {}, after its last retry in place.",
                self.retry_count
            );
            return Err((Cause::Exhausted, detail));
        }
        if let Some(topic) = self.return_to.as_ref().filter(|_| !self.is_subscribed) {
            may_return_to(topic, config, catalog).map_err(|detail| (Cause::ForbiddenOrigin, detail))?;
        }
        let earliest = if entry.tier > config.table.entry { entry.time + entry.tier.0 } else { entry.time };
        let note = match self.timing {
            Timing::Hop(note) => note,
            Timing::Scheduled(due) => HopNote::due_at(due.max(earliest)),
            Timing::Failure(own_delay) => {
                let refusal = no_retry(self.policy, self.retry_count, self.first_failure, entry.time);
                match (refusal.filter(|_| !self.excused), self.breaker) {
                    (None, _) => HopNote::due_at(self.retry_time(own_delay, entry).max(earliest)),
                    (Some(refusal), None) => return Err(refusal),
                    // It may be one of the first failures of an outage that the breaker has yet to see.
                    (Some(refusal), Some(breaker)) => {
                        let due = entry.time + breaker.grace.max(own_delay.unwrap_or_default());
                        self.unexpired(due).map_err(|_| refusal)?;
                        HopNote { last: true, ..HopNote::due_at(due) }
                    }
                }
            }
        };
        self.unexpired(note.due)?;
        Ok(note)
    }

    fn retry_time(&self, own_delay: Option<Duration>, entry: Entry) -> Time {
        let (policy, made) = (self.policy, self.retry_count.saturating_sub(self.excused.into()));
        let delay = own_delay.unwrap_or_else(|| policy.delays.after(made));
        let jittered = entry.time + delay + delay.mul_f64(policy.jitter * entry.jitter_fraction());
        // Chance alone must not make a dead letter.
        if self.unexpired(jittered + JITTER_MARGIN).is_ok() { jittered } else { entry.time + delay }
    }

    fn unexpired(&self, delivery: Time) -> Result<(), (Cause, String)> {
        match self.expires_at {
            Some(expires_at) if delivery > expires_at => Err((Cause::Expired, expiry(expires_at, delivery))),
            _ => Ok(()),
        }
    }
}

/// Why the policy gives no retry to a record that `failed` after `made` retries, if it gives none.
pub(super) fn no_retry(
    policy: &Policy,
    made: u64,
    first_failure: Option<Time>,
    failed: Time,
) -> Option<(Cause, String)> {
    if made >= policy.retries {
        let detail =
            format!("The record failed with retry_count {made}, and its limit is {}.", policy.retries);
        return Some((Cause::Exhausted, detail));
    }
    let (first, max_age) =
        first_failure.zip(policy.max_age).filter(|&(first, age)| failed.since(first) > age)?;
    let detail = format!("The record first failed at {first}, and max_age is {}.", whole_units(max_age));
    Some((Cause::Expired, detail))
}

pub(super) fn expiry(expires_at: Time, delivery: Time) -> String {
    format!("The record could not be delivered before {delivery}, and its expires_at is {expires_at}.")
}

fn read_timing(headers: &Contract<'_>, entered: Time, config: &Config) -> Result<Timing, String> {
    let ways = [Name::RetryAfter, Name::DeliverAt, Name::DeliverAfter, Name::DelayLevel];
    let mut given = ways.into_iter().filter(|&name| headers.has(name));
    let Some(way) = given.next() else { return Ok(Timing::Failure(None)) };
    if let Some(other) = given.next() {
        return Err(format!("The record has both {way} and {other}; give one of them."));
    }
    let delay = headers.read(way, |bytes| match way {
        Name::RetryAfter => value::retry_after(bytes, entered),
        Name::DeliverAt => Ok(value::time(bytes)?.since(entered)),
        Name::DeliverAfter => value::duration(bytes),
        _ => match value::count(bytes)? {
            0 => Ok(Duration::ZERO),
            level => config.table.delay(level).ok_or("is not a level of the table, counted from 1"),
        },
    })?;
    match delay.unwrap_or_default() {
        delay if delay > config.max_delay => {
            Err(format!("{way} is further off than max_delay, which is {}.", whole_units(config.max_delay)))
        }
        delay if way == Name::RetryAfter => Ok(Timing::Failure(Some(delay))),
        delay => Ok(Timing::Scheduled(entered + delay)),
    }
}

fn read_return_topic(
    headers: &Contract<'_>,
    origin: &str,
    policy: &Policy,
) -> Result<Option<String>, String> {
    let group = headers.bytes(Name::OriginGroup).map(<[u8]>::trim_ascii).filter(|group| !group.is_empty());
    let Some(group) = group.filter(|_| policy.return_to.is_some()) else { return Ok(None) };
    match policy.return_topic(origin, &String::from_utf8_lossy(group)) {
        Some(topic) if value::is_topic_name(&topic) => Ok(Some(topic).filter(|topic| topic != origin)),
        _ => Err(value::complaint(Name::OriginGroup, group, "does not make a topic name in return_to")),
    }
}

/// A header has a say in the name, so it must pass as an origin too.
pub(super) fn may_return_to(topic: &str, config: &Config, catalog: &Catalog) -> Result<(), String> {
    config.allows(topic, catalog).map_err(|why| format!("Its return_to topic, {topic}, {why}."))
}

pub(super) struct Origin<'a> {
    pub name: &'a str,
    /// Its count belongs to another topic, from which an application passed the headers on.
    pub afresh: bool,
    /// It failed again on the topic that `returned_to` names.
    pub returned: bool,
    /// The return topic, if the record is a subscription's. It is then never written to its origin.
    pub subscription: Option<String>,
}

pub(super) fn read_origin<'a>(headers: &Contract<'a>, config: &Config) -> Result<Origin<'a>, String> {
    let named = headers.read(Name::OriginTopic, value::topic)?.ok_or(
        "The record has no origin_topic header; set it to the topic that the record should return to.",
    )?;
    let owner = headers.read(Name::RetryOrigin, value::topic)?.filter(|&owner| owner != named);
    let returned = owner.is_some() && headers.read(Name::ReturnedTo, value::topic)? == Some(named);
    let name = owner.filter(|_| returned).unwrap_or(named);
    let subscription = read_subscription(headers, name, config);
    Ok(Origin { name, afresh: owner.is_some() && !returned, returned, subscription })
}

/// The mark counts too, because this router's file may not have the subscription yet, or any more.
fn read_subscription(headers: &Contract<'_>, origin: &str, config: &Config) -> Option<String> {
    let mark = headers.mark();
    let group = (mark.is_some() || !config.subscriptions.is_empty()).then(|| headers.group())??;
    let topic = || config.names.return_topic(&group, origin);
    let is_marked =
        || mark.is_some_and(|it| it.return_topic == topic() && value::is_topic_name(it.return_topic));
    (config.is_subscribed(&group, origin) || is_marked() && !config.names.is_own(origin)).then(topic)
}

pub(super) fn read_partition(headers: &Contract<'_>) -> Result<Option<usize>, String> {
    if headers.bytes(Name::OriginPartition).is_none() {
        return Ok(None);
    }
    Ok(headers.read(Name::OriginPartition, value::partition)?.flatten().and_then(|n| n.try_into().ok()))
}
