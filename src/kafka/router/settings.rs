//! The properties of each client that the router makes. The configuration file refuses to change
//! those that a promise depends on, so most are only defaults here.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, DefaultProducerContext};

use super::quiet::Quiet;
use crate::kafka::error::Error;
use crate::kafka::settings::{MSK_IAM, Settings, create};
use crate::kafka::state::{BATCH_BYTES, ProducerKind, WRITE_TIMEOUT};
use crate::kafka::threads::lock;

/// How long a fetch waits for records. A resumed partition waits for the fetch in flight.
pub(super) const FETCH_WAIT: Duration = Duration::from_millis(200);
/// What a fetch that gathers records waits for.
pub(super) const FULL_FETCH: usize = 65_536;

impl Settings {
    pub fn for_router<'a>(user: impl IntoIterator<Item = (&'a str, &'a str)>) -> Settings {
        let defaults = [
            ("bootstrap.servers", "localhost:9092"),
            ("client.id", env!("CARGO_PKG_NAME")),
            ("socket.nagle.disable", "true"),
            ("socket.timeout.ms", "5000"),
        ];
        let mut settings = Settings::default();
        // The release took a file that turned this off, so it is overruled and not refused.
        let fixed = [("check.crcs", "true")];
        defaults.into_iter().chain(user).chain(fixed).for_each(|(key, value)| settings.set(key, value));
        settings
    }

    /// librdkafka judges combinations only when it makes a client. These have no broker to
    /// connect to, and no keys or certificates to read.
    pub fn check_together(mut self) -> Result<(), Error> {
        self.user.retain(|(key, _)| {
            !["bootstrap.", "security.", "ssl.", "sasl."].iter().any(|it| key.starts_with(it))
        });
        create::<_, BaseConsumer<Quiet>>(&self.tier_consumer("check", false), Quiet::default())?;
        let producer = self.router_producer(ProducerKind::Shared, Some("check"));
        create::<_, BaseProducer>(&producer, DefaultProducerContext).map(drop)
    }

    /// librdkafka would find these faults only as it connects, or wait for ever for a token.
    pub fn check_login(&self) -> Result<(), String> {
        if !self.protocol().starts_with("sasl") {
            return Ok(());
        }
        let is = |key, value| self.get(key).is_some_and(|set| set.eq_ignore_ascii_case(value));
        let usable = format!("use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, {MSK_IAM}, or OAUTHBEARER with OIDC");
        Err(match self.get("sasl.mechanism") {
            Some(name @ ("PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512")) => {
                match ["sasl.username", "sasl.password"]
                    .into_iter()
                    .find(|key| self.get(key).is_none_or(str::is_empty))
                {
                    Some(key) => format!("`sasl.mechanism` {name} needs `{key}`"),
                    None => return Ok(()),
                }
            }
            Some(MSK_IAM) => return Ok(()),
            Some("OAUTHBEARER") if is("enable.sasl.oauthbearer.unsecure.jwt", "true") => return Ok(()),
            Some("OAUTHBEARER") if is("sasl.oauthbearer.method", "oidc") && cfg!(feature = "oidc") => {
                return Ok(());
            }
            Some("OAUTHBEARER") => {
                let build = if cfg!(feature = "oidc") { "" } else { ", and a build with --features oidc" };
                format!(
                    "`sasl.mechanism` OAUTHBEARER needs sasl.oauthbearer.method = \"oidc\"{build}. For Amazon MSK, use {MSK_IAM}"
                )
            }
            Some("GSSAPI") => format!("`sasl.mechanism` GSSAPI is Kerberos, which no build has; {usable}"),
            Some(name) => format!("`sasl.mechanism` {name:?} is not known; {usable}"),
            None => format!("`security.protocol` asks for SASL, and `sasl.mechanism` is missing; {usable}"),
        })
    }

    pub fn brokers(&self) -> &str {
        self.get("bootstrap.servers").unwrap_or_default()
    }

    /// Takes the cluster's hosts and ports. A few are enough, and each costs a new client a thread.
    pub(super) fn learn_brokers<'a>(&self, brokers: impl Iterator<Item = (&'a str, i32)>) {
        let address = |(host, port): (&str, i32)| {
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
        };
        let named: Vec<String> = brokers.take(3).map(address).collect();
        // A broker that has just thawed may name none.
        if !named.is_empty() {
            *lock(&self.learned) = named;
        }
    }

    /// `least`, or the value of `key` if that is more.
    fn at_least(&self, least: u64, key: &str) -> String {
        self.get(key).and_then(|ms| ms.parse().ok()).unwrap_or(0).max(least).to_string()
    }

    /// A tier's group has its topic's name.
    pub(super) fn tier_consumer(&self, topic: &str, batched: bool) -> ClientConfig {
        let poll_interval = self.at_least(20_000, "session.timeout.ms");
        let (wait, bytes) =
            (FETCH_WAIT.as_millis().to_string(), if batched { FULL_FETCH } else { 1 }.to_string());
        let defaults = [
            // It is also how long a join may go unanswered, and how long a rebalance waits for a member.
            ("max.poll.interval.ms", &*poll_interval),
            ("enable.auto.offset.store", "false"),
            ("isolation.level", "read_committed"),
            // Small fetches and a short queue: a pause throws both away, and `memory` counts neither.
            ("max.partition.fetch.bytes", "262144"),
            ("fetch.max.bytes", "2097152"),
            ("queued.max.messages.kbytes", "1024"),
            ("queued.min.messages", "4096"),
            ("fetch.queue.backoff.ms", "2"),
            ("fetch.wait.max.ms", &*wait),
            ("fetch.error.backoff.ms", "200"),
            // A few full fetches a second, in place of one for every record.
            ("fetch.min.bytes", &*bytes),
            ("receive.message.max.bytes", "2147483647"),
            // librdkafka refuses a `fetch.max.bytes` below this, which limits nothing else here.
            ("message.max.bytes", "1000"),
        ];
        self.consumer(topic, "500", &defaults)
    }

    pub fn router_producer(&self, kind: ProducerKind, transactional_id: Option<&str>) -> ClientConfig {
        let (timeout, batch) = (WRITE_TIMEOUT.as_millis().to_string(), BATCH_BYTES.to_string());
        let transaction_timeout = self.at_least(8000, "socket.timeout.ms");
        let mut defaults = vec![
            ("linger.ms", "0.5"),
            // Batches that linger so briefly are mostly too small to gain from compression.
            ("compression.codec", if kind == ProducerKind::Batched { "lz4" } else { "none" }),
            ("topic.metadata.propagation.max.ms", "2000"),
            ("message.timeout.ms", &timeout),
            // A broker serves nothing else on a connection while it waits for a write's replicas.
            ("request.timeout.ms", &timeout),
            ("message.max.bytes", Settings::ANY_SIZE),
            ("batch.size", &batch),
            ("queue.buffering.max.kbytes", "2147483647"),
        ];
        if let Some(id) = transactional_id {
            defaults.extend([
                ("transactional.id", id),
                // A crashed router's transaction holds up its topics' readers until it times out.
                ("transaction.timeout.ms", &*transaction_timeout),
                ("retry.backoff.ms", "10"),
                // Only a connection that comes or goes frees a producer that hangs in `send_offsets`.
                ("connections.max.idle.ms", "20000"),
            ]);
        }
        let mut config = self.producer(&defaults);
        if transactional_id.is_some() {
            // That line of the log is the only sign that a request may have been sent twice.
            config.set("log.connection.close", "true");
            if self.get("debug").is_none() {
                config.set_log_level(RDKafkaLogLevel::Info);
            }
        }
        match kind {
            ProducerKind::Shared => &mut config,
            // Any longer, and the cap on what is in flight would limit the rate of hops.
            ProducerKind::Batched => config.set("linger.ms", "20"),
            ProducerKind::Alone => self.compress(&mut config).set("batch.num.messages", "1"),
        };
        config
    }

    /// For the leaders of the timers and the held topic. It writes only to topics that the router reads. A large record goes in a batch of its own.
    pub fn leader_producer(&self, transactional_id: Option<&str>) -> ClientConfig {
        let mut config = self.router_producer(ProducerKind::Shared, transactional_id);
        // A timer may have come compressed, and its dead letter fits only if it is again.
        let codec = self
            .get("compression.codec")
            .map_or("zstd", |set| if set.eq_ignore_ascii_case("none") { "gzip" } else { set });
        config.set("compression.codec", codec).set("batch.size", "65536");
        config
    }

    /// For records that may fit their topic only when compressed well. Applications read these, and
    /// gzip is the one codec that every client has.
    fn compress<'a>(&self, config: &'a mut ClientConfig) -> &'a mut ClientConfig {
        match self.get("compression.codec") {
            Some(codec) if codec.eq_ignore_ascii_case("zstd") => config,
            _ => config.set("compression.codec", "gzip").set("compression.level", "9"),
        }
    }
}

/// The error is librdkafka's reason, if it gave one. It may quote the value.
pub fn check_property(key: &str, value: &str) -> Result<(), Option<String>> {
    ClientConfig::new().set(key, value).create_native_config().map(drop).map_err(|error| match error {
        KafkaError::ClientConfig(_, reason, ..) => Some(reason),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operators_codec_takes_the_place_of_lz4_and_zstd() {
        for codec in ["gzip", "none"] {
            let settings = Settings::for_router([("compression.type", codec)]);
            let codecs =
                [settings.leader_producer(None), settings.router_producer(ProducerKind::Batched, None)];
            assert_eq!(
                codecs.each_ref().map(|config| config.get("compression.codec")),
                [Some("gzip"), Some(codec)]
            );
        }
    }

    #[test]
    fn an_answer_that_names_no_broker_leaves_the_learned_ones() {
        let settings = Settings::for_router([("bootstrap.servers", "first:1")]);
        settings.learn_brokers([("second", 2), ("::1", 3)].into_iter());
        settings.learn_brokers([].into_iter());
        assert_eq!(settings.client(&[]).get("bootstrap.servers"), Some("first:1,second:2,[::1]:3"));
    }
}
