//! Checks of the router's topics and its origins.

use super::facts::Facts;
use super::findings::Severity::{self, Error, Note, Warning};
use super::findings::{Fault, Findings, Known, Unread, Verdict, fault_if};
use crate::protocol::time::millis;
use crate::server::engine::config::topics::*;
use crate::server::engine::config::{Config, Forbidden, Tier};
use crate::server::ops::topics::{self, Hazard, NEEDED, Role, TopicState, Wanted, wanted};

const SETUP: &str = "retry-router setup";
const SETUP_UNLESS_CAPPED: &str = "unless the cluster caps the setting: retry-router setup";
const DAY_MS: i64 = 86_400_000;

struct Topic<'a> {
    name: &'a str,
    state: &'a TopicState,
    /// What `setup` would make of it, if it manages it.
    wanted: Option<&'a Wanted>,
    /// It is a tier, or the timers' topic.
    waits: bool,
    facts: &'a Facts,
}

pub fn judge(config: &Config, facts: &Facts, findings: &mut Findings) {
    let existing = &facts.inventory.topics;
    let all_wanted = wanted(config, Some(&facts.inventory));
    let mut require = |name: &str, severity: Severity, message: &str, fix: &str| {
        findings.add(
            "missing_topic",
            name,
            Ok(fault_if(!existing.contains_key(name), severity, message, fix)),
        );
    };
    for Wanted { topic, role, .. } in &all_wanted {
        let (severity, message) = match role {
            Role::Tier => (Error, "the tier does not exist, or may not be seen"),
            Role::SharedDeadLetters => {
                (Error, "it does not exist or may not be seen, so dead letters can be left waiting")
            }
            Role::Pauses => (Warning, "it does not exist or may not be seen, so no origin can be paused"),
            Role::Timers | Role::TimerState => {
                (Error, "it does not exist or may not be seen, so no timer fires")
            }
            Role::Breakers => (Error, "it does not exist or may not be seen, so no breaker opens"),
            Role::Held => (
                Note,
                "it does not exist or may not be seen, so held records hop in the tiers, and are slower to flow again",
            ),
            Role::Suspects => (
                Note,
                "it does not exist or may not be seen, so applications' mistakes show only in logs and metrics",
            ),
            Role::Subscriptions => (
                Warning,
                "it does not exist or may not be seen, so only logs and metrics show the subscriptions' state",
            ),
            Role::Return => (Error, "it does not exist or may not be seen, so its subscription cannot start"),
            Role::DeadLetters { .. } => {
                (Warning, "it does not exist or may not be seen, so the shared dead-letter topic is used")
            }
        };
        require(&topic.name, severity, message, SETUP);
    }
    for origin in config.named_origins() {
        let fix = format!("kafka-topics.sh --bootstrap-server {} --create --topic {origin}", facts.bootstrap);
        let message = "the origin does not exist or may not be seen, so its records are undeliverable";
        require(origin, Error, message, &fix);
    }
    let open = config.origins.patterns.iter().any(|glob| glob.bytes().all(|byte| byte == b'*'));
    let fix = "list them in the configuration: origins = [\"orders\", \"payments.*\"]";
    findings.add(
        "open_origins",
        "origins",
        Ok(fault_if(open, Warning, "whoever can write to a tier can write to almost any topic", fix)),
    );

    let entry_partitions = existing.get(&config.entry_topic()).map(|entry| entry.partitions.len());
    let tiers = existing.iter().filter(|(name, _)| config.names.tier_of(name).is_some());
    let tier_bytes = tiers.filter_map(|(_, tier)| tier.number::<i64>(MAX_MESSAGE_BYTES)).max();
    for (name, state) in existing {
        let tier = config.names.tier_of(name).or((*name == config.names.timers()).then_some(Tier::TIMERS));
        let wanted = all_wanted.iter().find(|wanted| wanted.topic.name == *name);
        let topic = Topic { name, state, wanted, waits: tier.is_some(), facts };
        let mut add = |check, verdict| findings.add(check, name, verdict);
        if let Some(tier) = tier {
            let hazard = |kind: Hazard| {
                let (key, value) = kind.remedy(tier);
                topic.setting(key)?;
                Ok(kind.found_in(tier, state).map(|message| Fault(Error, message, topic.fix(key, &value))))
            };
            add("timestamp_type", hazard(Hazard::CreateTime));
            add("compaction", hazard(Hazard::Compaction));
            add(
                "retention_time",
                hazard(Hazard::ShortRetention)
                    .and_then(|fault| Ok(fault.or(topic.thin_retention(millis(tier.0))?))),
            );
            add("retention_size", topic.limited_by_size());
            add("record_size", topic.too_small_for_origins());
            let spread = entry_partitions.filter(|_| tier != Tier::TIMERS);
            add("partition_counts", Ok(topic.unequal_partitions(spread)));
        } else if *name == config.names.timer_state() {
            add("compaction", topic.forgets_timers());
        } else if *name == config.names.pauses() {
            add("compaction", topic.forgets_pauses());
        } else if *name == config.names.held() {
            add("timestamp_type", topic.not_stamped());
            add("compaction", topic.compacted("held records"));
            add("retention_time", topic.thin_retention(0));
            add("retention_size", topic.limited_by_size());
        } else if config.names.is_return_topic(name) {
            add("compaction", topic.compacted("retries"));
            add("retention_size", topic.limited_by_size());
        } else if [config.names.suspects(), config.names.breakers(), config.names.subscriptions()]
            .contains(name)
        {
            // No record depends on these.
            continue;
        } else if config.names.is_own(name) {
            add("compaction", topic.compacted("dead letters"));
            add("retention_size", topic.limited_by_size());
            add("record_size", topic.too_small_for_dead_letters(tier_bytes));
        } else if config.origins.allows(name, false).is_ok() {
            let verdict = config.origins.allows(name, state.is_compacted());
            add("compacted_origin", topic.compacted_origin(verdict));
            if verdict.is_err() {
                continue;
            }
        }
        add("replication", topic.thin_replication());
        add("min_insync_replicas", topic.min_insync());
        add("unclean_election", topic.unclean_election());
        add("under_replicated", Ok(topic.under_replicated()));
    }
}

impl Topic<'_> {
    fn setting(&self, key: &'static str) -> Known<&str> {
        self.state.setting(key).ok_or_else(|| match self.state.settings {
            Some(_) => Unread::Hidden { what: key, needed: self.waits && NEEDED.contains(&key) },
            None => Unread::Failed("the topic's settings may not be read".to_owned()),
        })
    }

    fn number(&self, key: &'static str) -> Known<i64> {
        self.setting(key)?.parse().map_err(|_| Unread::Failed(format!("{key} is not a number")))
    }

    fn replicas(&self) -> Known<usize> {
        self.state.replication().ok_or(Unread::Hidden { what: "its replicas", needed: false })
    }

    fn alter(&self, key: &str, value: &str) -> String {
        format!(
            "kafka-configs.sh --bootstrap-server {} --alter --topic {} --add-config {key}={value}",
            self.facts.bootstrap, self.name
        )
    }

    fn fix(&self, key: &str, value: &str) -> String {
        if self.wanted.is_some() { SETUP.to_owned() } else { self.alter(key, value) }
    }

    fn thin_retention(&self, delay_ms: i64) -> Verdict {
        let retention = self.number(RETENTION_MS)?;
        let message = format!("retention.ms={retention} loses records if the routers are away for a day");
        let fix = self.fix(RETENTION_MS, &(delay_ms + 7 * DAY_MS).to_string());
        Ok(fault_if((0..delay_ms + DAY_MS).contains(&retention), Warning, message, fix))
    }

    fn limited_by_size(&self) -> Verdict {
        let bytes = self.number(RETENTION_BYTES)?;
        let message = format!("retention.bytes={bytes} lets a backlog push records out");
        Ok(fault_if(bytes >= 0, Error, message, self.fix(RETENTION_BYTES, "-1")))
    }

    fn too_small_for_origins(&self) -> Verdict {
        let limit = self.number(MAX_MESSAGE_BYTES)?;
        if self.facts.inventory.topics.values().any(|topic| topic.settings.is_none()) {
            let why = "some topics' settings may not be read, so the largest record is not known";
            return Err(Unread::Failed(why.to_owned()));
        }
        let needed =
            self.wanted.and_then(|wanted| wanted.topic.settings.get(MAX_MESSAGE_BYTES)?.parse().ok());
        let message = format!(
            "max.message.bytes={limit} would refuse an origin's largest record with the router's headers"
        );
        Ok(fault_if(needed.is_some_and(|needed| limit < needed), Warning, message, SETUP_UNLESS_CAPPED))
    }

    fn too_small_for_dead_letters(&self, tier_bytes: Option<i64>) -> Verdict {
        let limit = self.number(MAX_MESSAGE_BYTES)?;
        let tier_bytes = tier_bytes
            .ok_or(Unread::Failed("no tier's settings could be read, to compare with".to_owned()))?;
        let shared = self.wanted.is_some_and(|wanted| wanted.role == Role::SharedDeadLetters);
        let message = format!(
            "max.message.bytes={limit} would refuse the dead letter of a record that a tier takes ({tier_bytes})"
        );
        let fix = self.fix(MAX_MESSAGE_BYTES, &(tier_bytes + topics::HEADER_ROOM as i64).to_string());
        Ok(fault_if(limit < tier_bytes + 1024, if shared { Error } else { Warning }, message, fix))
    }

    fn unequal_partitions(&self, entry: Option<usize>) -> Option<Fault> {
        let (own, entry) = (self.state.partitions.len(), entry?);
        let message =
            format!("it has {own} partitions and the entry tier {entry}, so hops are spread unevenly");
        fault_if(
            own != entry,
            Warning,
            message,
            format!("set topics.partitions = {}, then: {SETUP}", own.max(entry)),
        )
    }

    fn not_stamped(&self) -> Verdict {
        self.setting(TIMESTAMP_TYPE)?;
        let message =
            "it has CreateTime, so it is taken for an application's, and no router starts to serve it";
        let fix = self.alter(TIMESTAMP_TYPE, "LogAppendTime");
        Ok(fault_if(self.state.stamps_records() == Some(false), Warning, message, fix))
    }

    fn compacted(&self, records: &str) -> Verdict {
        self.setting(CLEANUP_POLICY)?;
        let message = format!("it is compacted, so the router writes no {records} to it");
        Ok(fault_if(self.state.is_compacted(), Error, message, self.fix(CLEANUP_POLICY, "delete")))
    }

    fn forgets_pauses(&self) -> Verdict {
        let policy = self.setting(CLEANUP_POLICY)?;
        let message = format!("cleanup.policy={policy} lets retention end a pause");
        Ok(fault_if(policy != "compact", Warning, message, SETUP))
    }

    fn forgets_timers(&self) -> Verdict {
        self.setting(CLEANUP_POLICY)?;
        let fix = self.fix(CLEANUP_POLICY, "compact");
        Ok(topics::forgets_timers(self.state).map(|message| Fault(Error, message, fix)))
    }

    fn compacted_origin(&self, allowed: Result<(), Forbidden>) -> Verdict {
        self.setting(CLEANUP_POLICY)?;
        let (severity, message, fix) = match allowed {
            Ok(()) => (Warning, "so a late retry overwrites a newer value", "remove it from `origins`"),
            Err(_) => (
                Note,
                "so the glob that matches it does not make it an origin",
                "if it should be one, list it by name in `origins`",
            ),
        };
        let wrong = allowed.is_err() || self.state.is_compacted();
        Ok(fault_if(wrong, severity, format!("it is compacted, {message}"), fix))
    }

    fn thin_replication(&self) -> Verdict {
        let replicas = self.replicas()?;
        let message = format!("with replication {replicas}, one broker's failure stops it or loses records");
        let fix = format!(
            "with three brokers or more, add replicas: kafka-reassign-partitions.sh --bootstrap-server {} --execute --reassignment-json-file PLAN",
            self.facts.bootstrap
        );
        Ok(fault_if(replicas < 3, Warning, message, fix))
    }

    fn min_insync(&self) -> Verdict {
        let (least, replicas) = (self.number(MIN_INSYNC_REPLICAS)?, self.replicas()? as i64);
        let message = match least {
            ..2 => "min.insync.replicas=1 acknowledges a record that only one broker has".to_owned(),
            _ => format!(
                "min.insync.replicas={least} with replication {replicas} stops writes whenever a broker restarts"
            ),
        };
        let fix = match (replicas, least) {
            (..3, _) => {
                format!("raise the replication to 3, then: {}", self.fix(MIN_INSYNC_REPLICAS, "2"))
            }
            (_, ..2) => self.fix(MIN_INSYNC_REPLICAS, "2"),
            _ => self.alter(MIN_INSYNC_REPLICAS, &(replicas - 1).to_string()),
        };
        Ok(fault_if(least < 2 || least >= replicas, Warning, message, fix))
    }

    fn unclean_election(&self) -> Verdict {
        let message = "unclean leader election can drop acknowledged records";
        Ok(fault_if(
            self.setting(UNCLEAN_ELECTION)? == "true",
            Error,
            message,
            self.fix(UNCLEAN_ELECTION, "false"),
        ))
    }

    fn under_replicated(&self) -> Option<Fault> {
        let behind = self.state.partitions.iter().any(|partition| partition.in_sync < partition.replicas);
        let stopped = self.state.facts().writable.contains(&false);
        let (severity, message) = match stopped {
            true => (Error, "some partitions have no leader or too few replicas in sync, and take no writes"),
            false => (Warning, "some partitions have replicas out of sync"),
        };
        let fix = format!(
            "restart the brokers missing from: kafka-topics.sh --bootstrap-server {} --describe --under-replicated-partitions",
            self.facts.bootstrap
        );
        fault_if(behind || stopped, severity, message, fix)
    }
}
