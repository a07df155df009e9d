//! What the Rust library stored: a producer's spool, and a consumer's commit and Redis keys.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use retry_router::client::{self, Consumer, Message, Producer, RedisDeduplicator};
use tokio::runtime::Runtime;

use super::fixtures::*;
use super::replay::replay;
use crate::sql::run_sql;
use crate::support::*;

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

fn kafka(deployment: &Deployment) -> client::Kafka {
    client::Kafka::new(&deployment.brokers).entry_tier(&deployment.entry)
}

#[test]
fn a_spool_is_sent_whole_and_in_order() {
    let deployment = Deployment::without_topics("5s");
    let topics = [(&deployment.origin, 3), (&deployment.entry, 3), (&deployment.timers(), 1)];
    topics.iter().for_each(|&(topic, partitions)| deployment.kafka.create(topic, partitions, &[]));
    // A row has the length of each name in it.
    assert_eq!(deployment.id.len(), PREFIX.len());
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let dump = fixture("spool.sql").replace(&hex(PREFIX), &hex(&deployment.id));
    let spool = deployment.file.with_file_name("spool");
    run_sql(&format!("sqlite:{}?mode=rwc", spool.display()), &dump);

    runtime().block_on(async {
        let producer = Producer::builder(&kafka(&deployment)).spool(spool, 1 << 20).build().await.unwrap();
        tokio::time::timeout(Duration::from_secs(90), producer.flush()).await.unwrap();
    });
    let sent = json_lines(&renamed("spool-sent.jsonl", &deployment));
    for (topic, _) in topics {
        let mut found = deployment.kafka.read(topic);
        found.sort_by_key(|record| (record.partition, record.offset));
        assert_intact(&found, &records_of(topic, &sent));
    }
}

/// The captured consumer's topic and group. It was killed with `stuck 1` and `stuck 2` unfinished.
struct Billing {
    deployment: Deployment,
    group: String,
    topic: String,
    handled: Arc<Mutex<Vec<String>>>,
    runtime: Runtime,
}

impl Billing {
    fn new() -> Billing {
        let deployment = Deployment::without_topics("5s");
        let (group, topic) = (deployment.topic("billing"), deployment.topic("payments"));
        deployment.kafka.create(&topic, 1, &[]);
        deployment.kafka.create(&deployment.entry, 1, &[]);
        Billing { deployment, group, topic, handled: Arc::default(), runtime: runtime() }
    }

    fn lines(&self, name: &str) -> Vec<serde_json::Value> {
        json_lines(&renamed(name, &self.deployment))
    }

    fn consumer(&self) -> Consumer {
        Consumer::new(&kafka(&self.deployment), &self.group, [&self.topic])
    }

    fn run(&self, consumer: Consumer) {
        let handled = self.handled.clone();
        self.runtime.spawn(async move {
            let handler = async move |message: &Message| {
                handled.lock().unwrap().push(String::from_utf8(message.key().unwrap().to_vec()).unwrap());
                Ok(())
            };
            consumer.run(handler).await.unwrap();
        });
    }

    fn handled(&self) -> Vec<String> {
        let mut keys = self.handled.lock().unwrap().clone();
        keys.sort();
        keys
    }

    #[track_caller]
    fn await_committed(&self) {
        let kafka = &self.deployment.kafka;
        wait_until("the group to commit all", || {
            let commit = kafka.committed_by(&self.group, &self.topic, 0);
            commit.is_some_and(|(offset, _)| offset == kafka.end(&self.topic, 0))
        });
    }
}

#[test]
fn a_consumer_handles_only_what_its_commit_left_unfinished() {
    let billing = Billing::new();
    let (records, commits) =
        (billing.lines("consumer-records.jsonl"), billing.lines("consumer-commits.jsonl"));
    replay(&billing.deployment, &records, &commits);
    billing.run(billing.consumer());
    billing.await_committed();
    assert_eq!(billing.handled(), ["stuck 1", "stuck 2"]);
}

#[test]
fn a_consumer_skips_what_redis_has_as_done_and_waits_for_a_lease_to_end() {
    let (billing, redis) = (Billing::new(), Redis::start());
    let mut connection = redis::Client::open(redis.url()).unwrap();
    let keys = billing.lines("consumer-redis.jsonl");
    for line in &keys {
        redis::cmd("SET").arg(text(line, "key")).arg(text(line, "value")).exec(&mut connection).unwrap();
    }
    replay(&billing.deployment, &billing.lines("consumer-records.jsonl"), &[]);
    billing.deployment.writer.write(&billing.topic, [Record::keyed("new").with("business_id", "new")]);

    let _within = billing.runtime.enter();
    let store = RedisDeduplicator::new(&redis.url(), Duration::from_secs(3600)).unwrap();
    billing.run(billing.consumer().deduplicate(store));
    wait_until("the last record", || billing.handled().contains(&"new".to_owned()));
    assert_eq!(billing.handled(), ["new"]);

    for lease in keys.iter().filter(|line| line["value"] != "done") {
        redis::cmd("DEL").arg(text(lease, "key")).exec(&mut connection).unwrap();
    }
    billing.await_committed();
    assert_eq!(billing.handled(), ["new", "stuck 1", "stuck 2"]);
}
