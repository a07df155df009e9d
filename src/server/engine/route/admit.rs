//! A record's arrival on a tier: whose it is, what becomes of it, and the headers that say so.

use super::request::{Request, read_origin, read_partition};
use super::{Entry, Failure, RoutedRecord};
use crate::protocol::headers::{Cause, Contract, HopNote, Name, foreign};
use crate::protocol::record::Record;
use crate::protocol::scope::Scope;
use crate::protocol::time::Time;
use crate::server::engine::catalog::{Catalog, Topic};
use crate::server::engine::config::{Config, Tier};
use crate::server::engine::holds::Holds;

/// With the router's own, these stay within the 100,000 that a consumer on librdkafka can read.
const MAX_HEADERS: usize = 99_980;

/// Decides about a record that has reached a tier, as if every breaker were closed.
pub fn admit(record: &Record, entry: Entry, config: &Config, catalog: &Catalog, now: Time) -> RoutedRecord {
    admit_under(&Holds::default(), record, entry, config, catalog, now)
}

pub fn admit_under(
    holds: &Holds,
    record: &Record,
    entry: Entry,
    config: &Config,
    catalog: &Catalog,
    now: Time,
) -> RoutedRecord {
    // A hop has been judged, perhaps by a release that knew fewer frameworks. A dead letter may be as it came.
    let is_hop =
        || matches!(Contract::of(record).read(Name::RetryHop, HopNote::parse), Ok(Some(note)) if !note.dead);
    let foreign = foreign::translate(record).filter(|_| !is_hop());
    let headers = Contract::of(foreign.as_ref().map_or(record, |foreign| &foreign.record));
    let known = |name: &str| catalog.get(name).map_or_else(|| Topic::from(name), |(name, _)| name.clone());
    let origin = read_origin(&headers, config);
    let allowed = origin.as_ref().ok().map(|origin| match origin.subscription {
        Some(_) => Ok(()),
        None => config.allows(origin.name, catalog),
    });
    let returned = origin.as_ref().is_ok_and(|origin| origin.returned);
    let routed = |record| RoutedRecord {
        record,
        origin: origin.as_ref().ok().filter(|_| allowed == Some(Ok(()))).map(|origin| known(origin.name)),
        return_to: None,
        is_subscribed: origin.as_ref().is_ok_and(|origin| origin.subscription.is_some()),
        origin_partition: read_partition(&headers).ok().flatten().filter(|_| !returned),
        retry_count: 0,
        retries_left: 0,
        expires_at: None,
        note: HopNote::default(),
        cause: None,
        failure: None,
        has_breaker: false,
        handed_over: (!headers.has(Name::RetryHop)).then_some(entry.time),
        passed_at: None,
    };
    let dead = |record, cause, detail: &str| {
        let mut routed = routed(record);
        routed.dead_letter(cause, detail, now);
        routed
    };

    let note = headers.read(Name::RetryHop, HopNote::parse);
    if let Ok(Some(note @ HopNote { dead: true, .. })) = note
        && let Some(cause) = read_cause(&headers)
    {
        return RoutedRecord {
            note,
            cause: Some(cause),
            ..routed(Contract::of(record).without_last(Name::RetryHop))
        };
    }
    match note {
        // It may have been withdrawn, so it is judged only once it has fired.
        Ok(Some(note @ HopNote { timer: Some(_), .. })) => {
            return RoutedRecord { note, ..routed(Contract::of(record).without_last(Name::RetryHop)) };
        }
        Ok(None)
            if entry.tier != Tier::TIMERS
                && (headers.has(Name::TimerId) || headers.has(Name::TimerCancel)) =>
        {
            let detail =
                format!("Timers are armed and cancelled on {}, not on a tier.", config.names.timers());
            return dead(record.clone(), Cause::Malformed, &detail);
        }
        // Each takes at least a byte, so most records need no count.
        Ok(None) if record.size() > MAX_HEADERS && record.headers().count() > MAX_HEADERS => {
            let detail = format!("The record has more than {MAX_HEADERS} headers, which is the limit.");
            return dead(record.clone(), Cause::Malformed, &detail);
        }
        _ => {}
    }
    if let Some(detail) = foreign.as_ref().and_then(|foreign| foreign.fault.as_ref()) {
        return dead(record.clone(), Cause::Malformed, detail);
    }
    let origin = match &origin {
        Ok(origin) => origin,
        Err(detail) => return dead(record.clone(), Cause::Malformed, detail),
    };
    if let Some(Err(why)) = allowed {
        return dead(record.clone(), Cause::ForbiddenOrigin, &format!("{} {why}.", origin.name));
    }
    let mut request = match note.and_then(|note| Request::read(&headers, note, origin, entry.time, config)) {
        Ok(request) => request,
        Err(detail) => return dead(record.clone(), Cause::Malformed, &detail),
    };

    let has_breaker = request.breaker.is_some() && (request.is_failure() || request.retry_count > 0);
    request.excused = has_breaker
        && request.is_failure()
        && !holds.breakers.is_empty()
        && holds.holding(&Scope::new(origin.name, headers.group().as_deref()), now).is_some();

    let judged = request.judge(entry, config, catalog, now);
    // A retry always has a count, so that it can be told from a first failure when it comes back.
    let is_free = request.retry_count > 0 && (request.excused || judged.as_ref().is_ok_and(|note| note.last));
    let counted = judged.is_ok() && request.is_failure() && !is_free;
    let retry_count = request.retry_count + u64::from(counted);
    let mut record = headers.tidy(|name| match name {
        Name::RetryHop | Name::DeadLetterCause | Name::DeadLetterDetail | Name::DeadLetterTime => true,
        Name::DeadLetterPrefix | Name::RetriesLeft => true,
        Name::RetryCount => counted || origin.afresh,
        Name::FirstFailureTime | Name::RetryOrigin | Name::RetryRedrive => origin.afresh,
        Name::ReturnedTo => origin.afresh || returned,
        // These told of its place in the return topic.
        Name::OriginTopic | Name::OriginPartition | Name::OriginOffset | Name::OriginTimestamp => returned,
        _ => false,
    });
    if returned {
        record.push_header(Name::OriginTopic.with(origin.name));
    }
    if counted {
        record.push_header(Name::RetryCount.with(itoa::Buffer::new().format(retry_count)));
    }
    if request.is_failure() && (origin.afresh || !headers.has(Name::FirstFailureTime)) {
        record.push_header(Name::FirstFailureTime.with(itoa::Buffer::new().format(entry.time.0)));
    }
    let nearly_exhausted = counted && retry_count * 5 >= request.policy.retries * 4;
    let failure =
        request.is_failure().then_some(Failure { nearly_exhausted, first: request.retry_count == 0 });
    match judged {
        Ok(mut note) => {
            // Writing it to the same partition again would put it behind all that waits there.
            note.at_limiter |=
                request.policy.max_rate.is_some() && entry.is_limiter(origin.name, config, catalog);
            let return_to = request.return_to.as_deref().map(known);
            RoutedRecord {
                note,
                return_to,
                retry_count,
                retries_left: request
                    .policy
                    .retries
                    .saturating_sub(retry_count)
                    .try_into()
                    .unwrap_or(u32::MAX),
                failure,
                has_breaker,
                expires_at: request.expires_at,
                ..routed(record)
            }
        }
        Err((cause, detail)) => {
            RoutedRecord { retry_count, failure, has_breaker, ..dead(record, cause, &detail) }
        }
    }
}

fn read_cause(headers: &Contract<'_>) -> Option<Cause> {
    let written = headers.bytes(Name::DeadLetterCause)?;
    Cause::ALL.into_iter().find(|cause| cause.as_str().as_bytes() == written)
}
