//! One test's deployment of the router: a prefix of its own, an origin, and a configuration file.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

pub use testkit::*;

pub const PAYMENTS_BREAKER: &str = "[[policy]]\norigin = '*'\ngroup = 'payments*'\nbreaker = true";
pub const EXACTLY_ONCE: &str = "guarantee = \"exactly-once\"";
pub const TIMERS: &str = "max_timers = 10000";
/// A killed router's partitions move after this, in place of the usual ten seconds.
pub const SHORT_SESSION: &str = "kafka.session.timeout.ms = 6000";
pub const NAMED: [&str; 2] = ["--instance", "router-0"];

const COMMIT_INTERVAL_MS: i64 = 250;
/// The time's worth of records that `max_rate` lets pass at once, when it catches up.
pub const BURST_MS: i64 = 500;

/// A file of the repository, or one that `scripts/test` builds there.
pub fn project_file(path: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path);
    assert!(path.exists(), "{} is missing; `scripts/test --all` builds it", path.display());
    path
}

/// A Rust example, which `scripts/test` builds.
pub fn example(name: &str) -> PathBuf {
    let program = PathBuf::from(env!("CARGO_BIN_EXE_retry-router"));
    project_file(program.with_file_name("examples").join(name).to_str().unwrap())
}

/// Writes NAME.key, the self-signed NAME.crt, and NAME.pem with both.
pub fn make_certificate(folder: &Path, name: &str, more: &str) {
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let arguments = format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.crt {more}");
    let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder).output();
    assert!(made.expect("openssl is installed").status.success());
    let file = |extension| folder.join(name).with_extension(extension);
    let both = ["key", "crt"].map(|extension| std::fs::read_to_string(file(extension)).unwrap());
    std::fs::write(file("pem"), both.concat()).unwrap();
}

pub fn shared_broker() -> String {
    std::env::var("TEST_BROKERS").expect(
        "these tests need Kafka: run scripts/test, or set TEST_BROKERS to what `scripts/kafka up` prints",
    )
}

pub struct Deployment {
    pub kafka: Kafka,
    pub writer: Writer,
    pub brokers: String,
    /// Every name in this deployment starts with it.
    pub id: String,
    pub origin: String,
    pub dead_letters: String,
    pub shared_dead_letters: String,
    pub entry: String,
    pub levels: Vec<String>,
    pub file: PathBuf,
    /// All that its programs have of the environment, but for `PATH`, and a home in the file's folder.
    pub env: BTreeMap<String, String>,
    /// Its programs find these in place of the system's, in a mount namespace of their own.
    pub system_certificates: Option<PathBuf>,
    _folder: TempDir,
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// What `doctor --json` printed.
pub struct DoctorReport(pub Value);

impl DoctorReport {
    fn findings(&self) -> impl Iterator<Item = &Value> {
        self.0["findings"].as_array().unwrap().iter()
    }

    #[track_caller]
    fn field(&self, check: &str, subject: &str, field: &str) -> &str {
        let about = |finding: &&Value| {
            finding["check"] == check && finding["subjects"].as_array().unwrap().contains(&subject.into())
        };
        self.findings().find(about).map_or("not mentioned", |finding| finding[field].as_str().unwrap())
    }

    pub fn severity(&self, check: &str, subject: &str) -> &str {
        self.field(check, subject, "severity")
    }

    pub fn fix(&self, check: &str, subject: &str) -> &str {
        self.field(check, subject, "fix")
    }

    pub fn checks_that_are(&self, severity: &str) -> Vec<String> {
        let found = self.findings().filter(|finding| finding["severity"] == severity);
        found.map(|finding| finding["check"].as_str().unwrap().to_owned()).collect()
    }
}

impl Deployment {
    /// With an origin of three partitions, and the topics that `setup` makes.
    pub fn new(levels: &str) -> Deployment {
        Deployment::without_topics(levels).with_topics(3, &[])
    }

    /// With no topics.
    pub fn without_topics(levels: &str) -> Deployment {
        Deployment::on(&shared_broker(), levels)
    }

    pub fn on(brokers: &str, levels: &str) -> Deployment {
        Deployment::named("t", brokers, levels)
    }

    /// Its names begin with `start`.
    pub fn named(start: &str, brokers: &str, levels: &str) -> Deployment {
        let id = format!("{start}{:08x}", fastrand::u32(..));
        let folder = TempDir::new().unwrap();
        let kafka = Kafka::at(brokers, &[]);
        let levels: Vec<String> = levels.split(' ').map(str::to_owned).collect();
        let deployment = Deployment {
            writer: kafka.writer(&[]),
            kafka,
            brokers: brokers.to_owned(),
            origin: format!("{id}-orders"),
            dead_letters: format!("{id}-orders.dlq"),
            shared_dead_letters: format!("{id}_dlq"),
            entry: format!("{id}_{}", levels[0]),
            file: folder.path().join("levels.toml"),
            id,
            levels,
            env: BTreeMap::new(),
            system_certificates: None,
            _folder: folder,
        };
        deployment.configure("");
        deployment
    }

    /// Makes the origin, and runs `setup`.
    pub fn with_topics(self, partitions: i32, origin_settings: &[(&str, &str)]) -> Deployment {
        self.kafka.create(&self.origin, partitions, origin_settings);
        self.setup();
        self
    }

    pub fn setup(&self) {
        let output = self.cli(&["setup"]);
        assert_eq!(output.code, 0, "{}{}", output.stdout, output.stderr);
        let topics = self.levels.iter().map(|level| self.tier(level));
        for topic in topics.chain([
            self.shared_dead_letters.clone(),
            self.dead_letters.clone(),
            self.pauses(),
            self.held(),
        ]) {
            wait_until("what setup made", || self.kafka.partitions(&topic) > 0);
        }
    }

    /// The file's text, with `more` as dotted keys at its top level.
    pub fn configuration(&self, levels: &[String], more: &str) -> String {
        let Deployment { id, origin, brokers, .. } = self;
        format!(
            "levels = {levels:?}\norigins = [\"{origin}\", \"{id}*\"]\nprefix = \"{id}\"\ntopics.partitions = 3\n\
             http.listen = \"127.0.0.1:0\"\nkafka.bootstrap.servers = \"{brokers}\"\n{more}\n"
        )
    }

    pub fn configure(&self, more: &str) {
        std::fs::write(&self.file, self.configuration(&self.levels, more)).unwrap();
    }

    pub fn tier(&self, level: &str) -> String {
        format!("{}_{level}", self.id)
    }

    pub fn pauses(&self) -> String {
        format!("{}_pauses", self.id)
    }

    pub fn held(&self) -> String {
        format!("{}_held", self.id)
    }

    pub fn timers(&self) -> String {
        format!("{}_timers", self.id)
    }

    /// Switches timers on, with `more` in the file.
    pub fn with_timers(self, more: &str) -> Deployment {
        self.configure(&[TIMERS, more].join("\n"));
        self.setup();
        for topic in [self.timers(), format!("{}_state", self.timers())] {
            wait_until("the timers' topics", || self.kafka.partitions(&topic) > 0);
        }
        self
    }

    /// Another topic that `origins` allows.
    pub fn topic(&self, name: &str) -> String {
        format!("{}-{name}", self.id)
    }

    pub fn set_env(&mut self, variables: &[(&str, &str)]) {
        self.env.extend(variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    }

    pub fn program(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        if let Some(certificates) = &self.system_certificates {
            let script = r#"mount --bind "$0" /etc/ssl/certs/ca-certificates.crt && exec "$@""#;
            command = Command::new("unshare");
            command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(certificates).arg(program);
        }
        command
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .env("HOME", self.file.parent().unwrap());
        command.env("AWS_EC2_METADATA_DISABLED", "true").envs(&self.env);
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_retry-router").as_ref());
        command.args(arguments).arg("--config").arg(&self.file);
        command
    }

    /// Runs a command on a terminal that has the process's stdin as its keyboard.
    pub fn on_a_terminal(&self, arguments: &[&str]) -> Process {
        let script = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
        let mut command = self.program("python3".as_ref());
        command.env("TERM", "xterm").args(["-c", script, env!("CARGO_BIN_EXE_retry-router")]);
        Process::spawn(command.args(arguments).arg("--config").arg(&self.file).stdin(Stdio::piped()))
    }

    pub fn cli(&self, arguments: &[&str]) -> Output {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub fn json(&self, arguments: &[&str]) -> Value {
        let output = self.cli(&[arguments, &["--json"]].concat());
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}{}", output.stdout, output.stderr))
    }

    pub fn doctor(&self) -> DoctorReport {
        DoctorReport(self.json(&["doctor"]))
    }

    pub fn spawn(&self) -> Process {
        self.spawn_with(&[])
    }

    pub fn spawn_with(&self, arguments: &[&str]) -> Process {
        Process::spawn(&mut self.command(&[&["run"], arguments].concat()))
    }

    /// A ready router that reaches the broker only through the proxy.
    #[track_caller]
    pub fn start_behind_proxy(&self, arguments: &[&str]) -> (Process, Arc<Proxy>) {
        let proxy = Proxy::to(&self.brokers);
        (self.spawn_with(&[&["--brokers", &proxy.address], arguments].concat()).ready(), proxy)
    }

    /// A router that is ready.
    #[track_caller]
    pub fn start(&self) -> Process {
        self.spawn().ready()
    }

    /// Checks that the record with this key, which its application fails every time, came back after
    /// each level's delay and then became a dead letter. Returns that.
    #[track_caller]
    pub fn retried_at_each_level(&self, key: &str, returns_to: &str, delays: &[i64]) -> Record {
        let only = |mut records: Vec<Record>| {
            records.retain(|record| record.id() == key);
            records
        };
        let dead = self.kafka.read_until(&self.dead_letters, |all, _| ids(all).contains(&key));
        let dead = only(dead).remove(0);
        assert_eq!(
            (dead.cause(), dead.header("retry_count")),
            ("exhausted", Some(&*delays.len().to_string()))
        );
        let (mut returns, mut hand_overs) =
            (only(self.kafka.read(returns_to)), only(self.kafka.read(&self.entry)));
        returns.retain(|record| record.header("retry_count").is_some());
        hand_overs.retain(|record| record.header("retry_hop").is_none());
        assert_eq!((returns.len(), hand_overs.len()), (delays.len(), delays.len() + 1));
        for (level, &delay) in delays.iter().enumerate() {
            returns[level].assert_on_time(&hand_overs[level], delay);
            assert_eq!(returns[level].value, hand_overs[0].value);
        }
        let counts: Vec<usize> = returns.iter().map(|record| record.headers.len()).collect();
        // The first failure on a return topic takes away its place in the origin.
        let settled = &counts[usize::from(returns_to != self.origin)..];
        assert!(
            settled.iter().all(|&count| count == settled[0] && count <= counts[0]),
            "it grows: {counts:?}"
        );
        dead
    }

    pub fn failure(&self, key: impl ToString) -> Record {
        Record::keyed(key).with("origin_topic", &self.origin)
    }

    pub fn scheduled(&self, key: impl ToString, after_ms: i64) -> Record {
        self.failure(key).with("deliver_after", format!("{after_ms}ms"))
    }

    pub fn timer(&self, id: impl ToString, key: impl ToString, after_ms: i64) -> Record {
        self.scheduled(key, after_ms).with("timer_id", id)
    }

    pub fn cancel(&self, id: impl ToString) -> Record {
        self.failure("cancel").with("timer_id", id).with("timer_cancel", true)
    }

    pub fn set_timers(&self, records: impl IntoIterator<Item = Record>) -> Vec<Record> {
        self.writer.write(&self.timers(), records)
    }

    pub fn hand_over(&self, records: impl IntoIterator<Item = Record>) -> Vec<Record> {
        self.writer.write(&self.entry, records)
    }

    /// A group that reads the origin, skips other groups' retries, and hands over what it does not `handle`.
    pub fn application(
        &self,
        group: &str,
        mut handle: impl FnMut(&Record) -> bool + Send + 'static,
    ) -> Application {
        let (writer, name) = (self.kafka.writer(&[("linger.ms", "0")]), group.to_owned());
        let (origin, entry) = (self.origin.clone(), self.entry.clone());
        self.kafka.consume(group, &self.origin, move |record| {
            if record.header("origin_group").is_none_or(|group| group == name) && !handle(&record) {
                let failure = Record { partition: None, timestamp: None, ..record.clone() }
                    .with("origin_topic", &origin)
                    .with("origin_partition", record.partition.unwrap())
                    .with("origin_offset", record.offset)
                    .with("origin_group", &name);
                writer.write(&entry, [failure.with("failure_reason", "java.net.ConnectException: refused")]);
            }
        })
    }

    /// Stores a breaker of the origin that opened an hour ago, and whose `max_hold` ends in `left_ms`.
    pub fn open_breaker(&self, group: &str, exception: &str, left_ms: i64) {
        let (since, until) = (now_ms() - 3_600_000, now_ms() + left_ms);
        let opening = serde_json::json!({ "since": since, "until": until, "exception": exception });
        let record = Record::keyed(format!("breaker:{} {group}", self.origin)).valued(opening.to_string());
        self.writer.write(&self.pauses(), [record]);
    }

    /// Waits until every tier is committed to its end, after which nothing more can arrive.
    #[track_caller]
    pub fn await_drained(&self) {
        let sizes = || self.levels.iter().map(|level| self.kafka.size(&self.tier(level))).sum::<i64>();
        wait_until("the tiers to drain", || {
            // A hop could slip between the readings of two tiers.
            let before = sizes();
            let status = self.json(&["status"]);
            status["tiers"].as_array().unwrap().iter().all(|tier| tier["waiting"] == 0)
                && ["live", "behind_ms"]
                    .iter()
                    .all(|field| status["timers"][field].as_i64().unwrap_or(0) == 0)
                && sizes() == before
        });
    }

    /// Checks the promise that a router which ends at `ended_ms` repeats only its work since its last
    /// commit. So each record that arrived twice must have been delivered, or have hopped, just before.
    #[track_caller]
    pub fn assert_only_last_work_repeated(&self, arrived: &[Record], ended_ms: i64) {
        let mut writes: Vec<Record> =
            self.levels.iter().flat_map(|level| self.kafka.read(&self.tier(level))).collect();
        writes.retain(|record| record.header("retry_hop").is_some());
        let earlier = || writes.iter().chain(arrived).filter(|record| record.time() <= ended_ms);
        let since = earlier().map(Record::time).max().unwrap() - COMMIT_INTERVAL_MS - ON_TIME_MS;
        let recent: HashSet<&str> =
            earlier().filter(|record| record.time() >= since).map(Record::id).collect();
        assert!(earlier().any(|record| !recent.contains(record.id())), "it ended too soon to show a commit");
        let mut seen = HashSet::new();
        let mut repeated = ids(arrived);
        repeated.retain(|&id| !seen.insert(id));
        println!("{} duplicates, of {} records written since {since}", repeated.len(), recent.len());
        repeated.retain(|id| !recent.contains(id));
        assert!(
            repeated.is_empty(),
            "{} older records were repeated, such as {}",
            repeated.len(),
            repeated[0]
        );
    }

    /// All that reaches the origin, once the tiers have drained.
    #[track_caller]
    pub fn delivered(&self, at_least: usize) -> Vec<Record> {
        self.kafka.expect(&self.origin, at_least);
        self.await_drained();
        self.kafka.read(&self.origin)
    }
}
