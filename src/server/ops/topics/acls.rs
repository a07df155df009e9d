//! The least that each command must be allowed.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::server::engine::config::{Config, Guarantee};

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Acl {
    pub command: &'static str,
    pub resource_type: &'static str,
    pub pattern_type: &'static str,
    pub name: String,
    pub operations: Vec<&'static str>,
}

/// A name, or the start of names.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Pattern {
    Literal(String),
    Prefixed(String),
}

impl Pattern {
    /// ACLs know no globs, so a glob needs whatever starts as it does.
    fn covering(glob: &str) -> Pattern {
        match glob.find(['*', '?', '[', '{']) {
            None => Pattern::Literal(glob.to_owned()),
            Some(0) => Pattern::Literal("*".to_owned()),
            Some(end) => Pattern::Prefixed(glob[..end].to_owned()),
        }
    }
}

pub fn acls(config: &Config) -> Vec<Acl> {
    let own = Pattern::Prefixed(format!("{}_", config.names.prefix));
    let entry = Pattern::Literal(config.entry_topic());
    let create: &[&str] = if config.topics.create { &["Create"] } else { &[] };
    let manage = ["Create", "Describe", "DescribeConfigs", "Alter", "AlterConfigs"];
    let write = ["Write", "DescribeConfigs"];

    let mut acls: Vec<Acl> = Vec::new();
    let mut allow = |command, resource_type, pattern: &Pattern, operations: &[&'static str]| {
        let (pattern_type, name) = match pattern.clone() {
            Pattern::Literal(name) => ("literal", name),
            Pattern::Prefixed(name) => ("prefixed", name),
        };
        let acl = Acl { command, resource_type, pattern_type, name, operations: operations.to_vec() };
        if acls.last() != Some(&acl) {
            acls.push(acl);
        }
    };
    // Each origin, its dead-letter topic, and whether the router makes that topic.
    let (listed, named) = (config.origins.entries(), config.named_origins());
    let only_subscribed = named.iter().filter(|topic| !config.origins.named.contains(**topic));
    let origins = listed.iter().chain(only_subscribed).map(|origin| {
        let made = named.contains(origin) || config.names.common_dead_letters().is_some();
        (Pattern::covering(origin), Pattern::covering(&config.names.dead_letters(origin)), made)
    });
    let origins: Vec<_> = origins.collect();

    allow("run", "topic", &own, &[&["Read"], &write[..], create].concat());
    allow("run", "group", &own, &["Read"]);
    if config.guarantee == Guarantee::ExactlyOnce || config.max_timers > 0 {
        allow("run", "transactional_id", &own, &["Write"]);
    }
    for (index, (origin, dead_letters, made)) in origins.iter().enumerate() {
        // The router never writes to a topic that only subscriptions name.
        allow("run", "topic", origin, if index < listed.len() { &write } else { &["DescribeConfigs"] });
        allow("run", "topic", dead_letters, &[&write[..], if *made { create } else { &[] }].concat());
    }
    let subscribed: BTreeSet<_> = config.subscribed().map(Pattern::covering).collect();
    let groups: Vec<_> = config.subscriptions.keys().map(|group| Pattern::covering(group)).collect();
    subscribed.iter().for_each(|topic| allow("run", "topic", topic, &["Read"]));
    groups.iter().for_each(|group| allow("run", "group", group, &["Read"]));
    // Optional: without a group's commits, its breaker goes by rates and by silence.
    for policy in config.policies.listed.iter().filter(|policy| policy.breaker.is_some()) {
        let groups = policy.group.as_ref().map_or(vec!["*".to_owned()], |it| it.written.clone());
        groups.iter().for_each(|group| allow("run", "group", &Pattern::covering(group), &["Describe"]));
    }
    for (_, dead_letters, _) in origins.iter().filter(|_| config.archive.named) {
        allow("run", "topic", dead_letters, &["Read"]);
    }
    allow("setup", "topic", &own, &manage);
    for (origin, dead_letters, made) in &origins {
        allow("setup", "topic", origin, &["Describe", "DescribeConfigs"]);
        if *made {
            allow("setup", "topic", dead_letters, &manage);
        }
    }
    allow("status", "topic", &own, &["Read"]);
    allow("status", "group", &own, &["Describe"]);
    subscribed.iter().for_each(|topic| allow("status", "topic", topic, &["Describe"]));
    groups.iter().for_each(|group| allow("status", "group", group, &["Describe"]));
    allow("doctor", "topic", &own, &["Read", "DescribeConfigs"]);
    [&own].into_iter().chain(&groups).for_each(|group| allow("doctor", "group", group, &["Describe"]));
    for (origin, dead_letters, _) in &origins {
        allow("doctor", "topic", origin, &["Describe", "DescribeConfigs"]);
        allow("doctor", "topic", dead_letters, &["Describe", "DescribeConfigs"]);
    }
    allow("doctor", "cluster", &Pattern::Literal("kafka-cluster".to_owned()), &["DescribeConfigs"]);
    // To read the brokers' clocks.
    allow("doctor", "topic", &own, &["Write"]);
    allow("doctor", "transactional_id", &own, &["Write"]);
    let pauses = Pattern::Literal(config.names.pauses());
    allow("pause", "topic", &pauses, &["Read", "Write"]);
    for (origin, ..) in &origins {
        allow("pause", "topic", origin, &["Describe"]);
    }
    allow("send", "topic", &entry, &["Write"]);
    if config.max_timers > 0 {
        let [timers, state] = [config.names.timers(), config.names.timer_state()].map(Pattern::Literal);
        allow("send", "topic", &timers, &["Write"]);
        allow("timers", "topic", &timers, &["Write"]);
        allow("timers", "topic", &state, &["Read"]);
    }
    allow("find", "topic", &own, &["Read"]);
    allow("find", "group", &own, &["Describe"]);
    for command in ["find", "dlq"] {
        for (_, dead_letters, _) in &origins {
            allow(command, "topic", dead_letters, &["Read"]);
        }
    }
    allow("dlq", "topic", &Pattern::Literal(config.names.shared_dead_letters()), &["Read"]);
    allow("dlq", "topic", &entry, &["Write"]);
    // Optional: to keep a second archive from sending, to settle doubts and count retries, and to check a repair.
    allow("dlq", "topic", &pauses, &["Write"]);
    allow("dlq", "topic", &own, &["Read"]);
    allow("dlq", "group", &own, &["Describe"]);
    for (origin, ..) in &origins {
        allow("dlq", "topic", origin, &["Describe"]);
    }
    acls
}
