//! Subscriptions: consumer groups that the router runs, and whose records it posts to a service.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use http::{HeaderMap, Uri};

use super::Secret;
use crate::protocol::time::whole_units;

/// By group.
pub type Subscriptions = BTreeMap<String, Subscription>;

#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    pub group: String,
    /// The most urgent first.
    pub topics: Vec<String>,
    pub ordered: bool,
    pub start: Start,
    /// On each router.
    pub concurrency: usize,
    pub timeout: Duration,
    /// Calls a second, on all routers together.
    pub max_rate: Option<f64>,
    /// This many failures in a row stop it. With 0, none do.
    pub stop_after: u32,
    /// A Redis URL.
    pub deduplicate: Option<Secret>,
    pub deduplicate_for: Duration,
    pub service: Service,
}

/// Where a group starts in a topic for which it has no commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    Earliest,
    #[default]
    Latest,
}

/// A command that calls no service may lack any of this.
#[derive(Clone, Default, PartialEq)]
pub struct Service {
    /// Its login, if it had one, is among the `headers`.
    pub url: Option<Uri>,
    /// Each signs every request.
    pub keys: Vec<Vec<u8>>,
    pub headers: HeaderMap,
    /// The certificates to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// The router's certificate and its key.
    pub identity: Option<[PathBuf; 2]>,
}

impl Service {
    pub fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.ca.iter_mut().chain(self.identity.iter_mut().flatten())
    }
}

/// Only the scheme, the host and the port. The rest of a URL may be a secret.
impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.url.as_ref().and_then(|url| url.scheme().zip(url.authority()));
        parts.map_or(Ok(()), |(scheme, authority)| write!(f, "{scheme}://{authority}"))
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Every setting but the group and the secrets, on one line.
impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Subscription { service, concurrency, stop_after, .. } = self;
        let (topics, timeout) = (self.topics.join(" then "), whole_units(self.timeout));
        write!(
            f,
            "{topics} to {service}, concurrency {concurrency}, timeout {timeout}, stop_after {stop_after}"
        )?;
        let optional = [
            self.ordered.then(|| "ordered".to_owned()),
            (self.start == Start::Earliest).then(|| "start earliest".to_owned()),
            self.max_rate.map(|rate| format!("max_rate {rate}/s")),
            self.deduplicate
                .as_ref()
                .map(|_| format!("deduplicated for {}", whole_units(self.deduplicate_for))),
            (!service.keys.is_empty()).then(|| "signed".to_owned()),
        ];
        optional.into_iter().flatten().try_for_each(|setting| write!(f, ", {setting}"))
    }
}
