//! Subscriptions, against services that the tests run on loopback.

mod answers;
mod operating;
mod order;
mod outages;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use crate::service::{Answer, Call, Service};
use crate::support::*;

const SECRET: &str = "whsec_c2l4dGVlbiBieXRlcyBhdCB0aGUgbGVhc3Q=";

impl Deployment {
    pub fn group(&self) -> String {
        self.topic("billing")
    }

    pub fn return_topic(&self) -> String {
        format!("{}_subscription.{}.{}", self.id, self.group(), self.origin)
    }

    /// The section for its group and its origin, from the origin's beginning.
    pub fn subscription(&self, url: &str, more: &str) -> String {
        let (group, origin) = (self.group(), &self.origin);
        format!(
            "[[subscription]]\ngroup = '{group}'\ntopics = ['{origin}']\nurl = '{url}'\nstart = 'earliest'\n{more}\n"
        )
    }

    /// The first subscription, as `status` shows it.
    pub fn subscription_status(&self) -> Value {
        self.json(&["status"])["subscriptions"][0].take()
    }

    #[track_caller]
    pub fn await_no_lag(&self) {
        wait_until("the subscription to commit all", || self.subscription_status()["topics"][0]["lag"] == 0);
    }
}

#[track_caller]
fn await_state(router: &Process, group: &str, state: &str) {
    let labels = [format!("group=\"{group}\""), format!("state=\"{state}\"")];
    router.await_metric("subscription_state", &[&labels[0], &labels[1]], |it| it == 1.0);
}

fn of_key<'a>(calls: &'a [Call], key: &str) -> Vec<&'a Call> {
    calls.iter().filter(|call| call.key() == key).collect()
}

/// Event number `n` is of the key `n % keys`.
pub fn events(numbers: std::ops::Range<usize>, keys: usize) -> impl Iterator<Item = Record> {
    numbers.map(move |n| Record::keyed(n % keys).valued(n.to_string()))
}

/// Checks that each of the events succeeded, that no event was called before the one ahead of it in its
/// key had succeeded, and that events and ids match one to one. Returns how many successes were repeats.
#[track_caller]
pub fn audit(calls: &[Call], count: usize, ordered_keys: Option<usize>) -> usize {
    let (mut done, mut ids) = (BTreeSet::new(), BTreeMap::new());
    for call in calls {
        let number: usize = call.text().parse().unwrap();
        let ahead = ordered_keys.and_then(|keys| number.checked_sub(keys));
        assert!(ahead.is_none_or(|ahead| done.contains(&ahead)), "{number} overtook {ahead:?}");
        assert_eq!(*ids.entry(number).or_insert(call.header("webhook-id")), call.header("webhook-id"));
        done.extend(call.is_done().then_some(number));
    }
    assert_eq!((done.len(), ids.values().collect::<BTreeSet<_>>().len()), (count, count));
    calls.iter().filter(|call| call.is_done()).count() - count
}
