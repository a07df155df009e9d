//! `[[subscription]]` as typed, and the checks that refuse one that cannot work. No error repeats a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::subscription::{Service, Start, Subscription, Subscriptions};
use super::text::{DAY, FileText, LONG_TIME, Number, Text};
use super::toml_errors::NEEDS_REDIS;
use super::{ConfigError, Names, Policies, Secret};
use crate::protocol::headers::value::is_topic_name;
use crate::protocol::time::{LONGEST_IN_PLACE, whole_units};

/// Each has a thread, and Kafka clients of its own.
const MAX_SUBSCRIPTIONS: usize = 200;
const MAX_TOPICS: usize = 100;
const MAX_HEADERS: usize = 50;
const LEAST_KEY_BYTES: usize = 16;
/// The starts of the names of the headers that the router or the connection sets.
const RESERVED_HEADERS: [&str; 8] = [
    "webhook-",
    "kafka-",
    "retry-count",
    "ce-id",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
];

/// The keys that only a command that calls the services needs.
pub const SERVICE_KEYS: [&str; 5] = [
    "subscription.url",
    "subscription.secret",
    "subscription.headers",
    "subscription.tls",
    "subscription.deduplicate",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[subscription]] section")]
pub(super) struct SubscriptionSection {
    group: Text,
    topics: Spanned<Vec<Text>>,
    url: Option<Text>,
    ordered: Option<Number<bool>>,
    secret: Option<Spanned<Vec<Text>>>,
    #[serde(default)]
    start: Start,
    concurrency: Option<Number<i64>>,
    timeout: Option<Text>,
    max_rate: Option<Number<f64>>,
    stop_after: Option<Number<i64>>,
    #[serde(default)]
    headers: BTreeMap<String, Text>,
    #[serde(default)]
    tls: TlsSection,
    deduplicate: Option<Text>,
    deduplicate_for: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table like { ca = "ca.pem" }"#)]
struct TlsSection {
    ca: Option<Text>,
    cert: Option<Text>,
    key: Option<Text>,
}

/// Reads subscriptions, given the rest of the file.
pub(super) struct SubscriptionReader<'a> {
    pub file_text: FileText<'a>,
    pub names: &'a Names,
    pub policies: &'a Policies,
    /// The keys that may have been left out.
    pub unused: &'a [&'a str],
}

impl SubscriptionReader<'_> {
    pub fn read(&self, sections: &[SubscriptionSection]) -> Result<Subscriptions, ConfigError> {
        if let Some(surplus) = sections.get(MAX_SUBSCRIPTIONS) {
            let advice = "share them among routers with different prefixes";
            return Err(self.error(
                &surplus.group,
                format!("there are more than {MAX_SUBSCRIPTIONS} subscriptions; {advice}"),
            ));
        }
        let (mut all, mut return_topics) = (Subscriptions::new(), BTreeSet::new());
        for section in sections {
            let subscription = self.subscription(section)?;
            let group = subscription.group.clone();
            if all.contains_key(&group) {
                let message =
                    format!("the group {group} has a subscription already; give this one another group");
                return Err(self.error(&section.group, message));
            }
            for topic in &subscription.topics {
                let name = self.names.return_topic(&group, topic);
                // Kafka takes a dot and an underscore for the same.
                let fault = match (is_topic_name(&name), return_topics.insert(name.replace('_', "."))) {
                    (false, _) => "is too long for a topic",
                    (_, false) => "is another's too",
                    _ => continue,
                };
                return Err(
                    self.error(&section.group, format!("the return topic {name} {fault}; rename the group"))
                );
            }
            if subscription.ordered && !self.unused.contains(&"policy") {
                self.check_waits(&subscription).map_err(|why| self.error(&section.group, why))?;
            }
            all.insert(group, subscription);
        }
        Ok(all)
    }

    fn subscription(&self, section: &SubscriptionSection) -> Result<Subscription, ConfigError> {
        let (file_text, group) = (self.file_text, section.group.get_ref().trim());
        if !is_topic_name(group) {
            let rule = "`group` is part of a topic's name, so it takes one or more letters, digits, dots, underscores and hyphens";
            return Err(self.error(&section.group, rule));
        }
        if self.names.is_fixed(group) {
            return Err(
                self.error(&section.group, format!("the group {group} is the router's own; choose another"))
            );
        }
        let duration = |key, text: &Option<Text>, range, usual| {
            text.as_ref().map_or(Ok(usual), |text| file_text.duration(key, text, range))
        };
        let timeouts = Duration::from_millis(10)..=Duration::from_secs(3600);
        Ok(Subscription {
            group: group.to_owned(),
            topics: self.topics(&section.topics)?,
            ordered: section.ordered.as_ref().is_some_and(|flag| flag.get_ref().0),
            start: section.start,
            concurrency: file_text.number("concurrency", &section.concurrency, 1..=10_000)?.unwrap_or(16),
            timeout: duration("timeout", &section.timeout, timeouts, Duration::from_secs(30))?,
            max_rate: file_text.real("max_rate", &section.max_rate, 0.001..=1e6, "it is calls a second")?,
            stop_after: file_text.number("stop_after", &section.stop_after, 0..=1000)?.unwrap_or(5) as u32,
            deduplicate: section.deduplicate.as_ref().map(|text| self.redis(text)).transpose()?,
            deduplicate_for: duration("deduplicate_for", &section.deduplicate_for, LONG_TIME, DAY)?,
            service: self.service(section)?,
        })
    }

    fn topics(&self, list: &Spanned<Vec<Text>>) -> Result<Vec<String>, ConfigError> {
        if !(1..=MAX_TOPICS).contains(&list.get_ref().len()) {
            return Err(self.error(list, format!("`topics` takes 1 to {MAX_TOPICS} names")));
        }
        let mut topics = Vec::new();
        for text in list.get_ref() {
            let topic = text.get_ref().trim().to_owned();
            let fault = if !is_topic_name(&topic) {
                "is not a topic's name; a subscription takes no globs"
            } else if self.names.is_own(&topic) {
                "is named like one of the router's own topics, and those take no subscription"
            } else if topics.contains(&topic) {
                "is there already"
            } else {
                topics.push(topic);
                continue;
            };
            return Err(self.error(text, format!("`topics` has {topic:?}, which {fault}")));
        }
        Ok(topics)
    }

    fn service(&self, section: &SubscriptionSection) -> Result<Service, ConfigError> {
        let url = section
            .url
            .as_ref()
            .map(|text| service_url(text.get_ref()).map_err(|why| self.error(text, format!("`url` {why}"))));
        let (url, login) = url.transpose()?.unzip();
        if url.is_none() && !self.unused.contains(&"subscription.url") {
            return Err(self.error(
                &section.group,
                "the subscription has no `url`; add one like \"http://billing:8080/orders\"",
            ));
        }
        let TlsSection { ca, cert, key } = &section.tls;
        if let Some(file) = ca
            .as_ref()
            .or(cert.as_ref())
            .filter(|_| url.as_ref().is_some_and(|it| it.scheme_str() == Some("http")))
        {
            return Err(
                self.error(file, "`tls` is not used, because `url` starts with http://; write https://")
            );
        }
        let path = |text: &Text| text.get_ref().trim().into();
        let identity = match (cert, key) {
            (Some(cert), Some(key)) => Some([path(cert), path(key)]),
            (Some(one), None) | (None, Some(one)) => {
                return Err(self.error(one, "`tls` takes `cert` and `key` together"));
            }
            (None, None) => None,
        };
        let keys = section.secret.as_ref().map(|list| self.keys(list)).transpose()?.unwrap_or_default();
        let mut headers = HeaderMap::from_iter(login.flatten().map(|login| (AUTHORIZATION, login)));
        headers.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("retry-router/", env!("CARGO_PKG_VERSION"))),
        );
        headers.extend(self.headers(&section.headers)?);
        Ok(Service { url, keys, headers, ca: ca.as_ref().map(path), identity })
    }

    fn keys(&self, list: &Spanned<Vec<Text>>) -> Result<Vec<Vec<u8>>, ConfigError> {
        if !(1..=2).contains(&list.get_ref().len()) {
            return Err(self.error(list, "`secret` takes one secret, or two during a rotation"));
        }
        let key = |text: &Text| {
            let encoded = text.get_ref().trim().strip_prefix("whsec_");
            let key = encoded.and_then(|it| STANDARD_NO_PAD.decode(it.trim_end_matches('=')).ok());
            key.filter(|key| key.len() >= LEAST_KEY_BYTES).ok_or_else(|| {
                let rule = format!("whsec_ and then {LEAST_KEY_BYTES} or more bytes in base64");
                self.error(
                    text,
                    format!("`secret` takes {rule}; `echo whsec_$(openssl rand -base64 32)` makes one"),
                )
            })
        };
        list.get_ref().iter().map(key).collect()
    }

    fn headers(&self, written: &BTreeMap<String, Text>) -> Result<HeaderMap, ConfigError> {
        let mut headers = HeaderMap::new();
        for (name, text) in written {
            let fail = |why: &str| self.error(text, format!("the header `{}` {why}", name.escape_debug()));
            let name: HeaderName =
                name.trim().parse().map_err(|_| fail("has a name that HTTP does not allow"))?;
            let value: HeaderValue =
                text.get_ref().trim().parse().map_err(|_| fail("has a line break or a control character"))?;
            if RESERVED_HEADERS.iter().any(|start| name.as_str().starts_with(start)) {
                return Err(fail("is the router's to set; remove it"));
            }
            if headers.len() == MAX_HEADERS {
                return Err(fail(&format!("is past the limit of {MAX_HEADERS}")));
            }
            if headers.insert(name, value).is_some() {
                return Err(fail("is there twice"));
            }
        }
        Ok(headers)
    }

    fn redis(&self, text: &Text) -> Result<Secret, ConfigError> {
        let url = text.get_ref().trim();
        let parsed = redis::parse_redis_url(url).map(|_| Secret(url.to_owned()));
        parsed.ok_or_else(|| self.error(text, NEEDS_REDIS))
    }

    /// An ordered subscription's retries wait in memory, under any policy that its failures can get.
    fn check_waits(&self, Subscription { group, topics, .. }: &Subscription) -> Result<(), String> {
        for topic in topics {
            let all = self.policies.for_origin(topic).filter(|it| it.takes_group(Some(group)));
            for policy in all.chain([&self.policies.fallback]) {
                let longest = policy.longest_delay();
                if longest > LONGEST_IN_PLACE {
                    let whose = match policy.line {
                        0 => "the level table".to_owned(),
                        line => format!("the policy of line {line}"),
                    };
                    return Err(format!(
                        "an ordered subscription's retries wait up to {}, and {whose} gives {topic} a delay of {}; \
                         give the group {group} a policy with shorter delays",
                        whole_units(LONGEST_IN_PLACE),
                        whole_units(longest)
                    ));
                }
                if policy.exception.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn error<T>(&self, at: &Spanned<T>, message: impl Into<String>) -> ConfigError {
        self.file_text.error(at.span(), message)
    }
}

/// The URL without its login, and that as the value of an `Authorization` header.
fn service_url(text: &str) -> Result<(Uri, Option<HeaderValue>), String> {
    let mut url = match Url::parse(text.trim()) {
        Ok(url) if ["http", "https"].contains(&url.scheme()) => url,
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            return Err("must start with http:// or https://".to_owned());
        }
        Err(error) => return Err(format!("is not a URL: {error}")),
    };
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let basic = format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(&login))));
    url.set_username("").and(url.set_password(None)).expect("it has a host");
    let uri = url.as_str().parse().map_err(|error| format!("is not a URL: {error}"))?;
    Ok((uri, (login != ":").then(|| basic.try_into().expect("it is printable"))))
}
