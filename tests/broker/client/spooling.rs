//! The producer's spool.

use std::net::TcpListener;

use retry_router::client::{Producer, Record as Outgoing};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};

use super::*;

impl Deployment {
    fn spool(&self) -> std::path::PathBuf {
        self.file.with_file_name("spool")
    }

    async fn spooling(&self, kafka: &client::Kafka, max_bytes: u64) -> Result<Producer, Error> {
        Producer::builder(kafka).spool(self.spool(), max_bytes).build().await
    }

    /// Opens the spool, and waits until it is empty.
    async fn forward(&self) {
        let producer = self.spooling(&self.client(), 1).await.unwrap();
        tokio::time::timeout(ms(90_000), producer.flush()).await.unwrap();
    }

    async fn write_spool(&self, sql: &str) {
        let options =
            sqlx::sqlite::SqliteConnectOptions::new().filename(self.spool()).create_if_missing(true);
        let mut connection = options.connect().await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }
}

#[test]
fn with_kafka_away_it_fills_up_and_says_so_and_later_sends_all_in_order() {
    let deployment = Deployment::new("500ms");
    let _router = deployment.start();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let away = client::Kafka::new(silent.local_addr().unwrap().to_string()).entry_tier(&deployment.entry);
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _guard = metrics::set_default_local_recorder(&recorder);
    let gauge = |name: &str| {
        let scrape = recorder.handle().render();
        let line =
            scrape.lines().find(|line| line.starts_with(&format!("{name}{{spool="))).unwrap().to_owned();
        assert!(include_str!("../../../monitoring/alerts.yaml").contains(name));
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let numbered = |n: usize| Outgoing::new(&deployment.origin, n.to_string()).key("one");
    let taken = runtime().block_on(async {
        let producer = deployment.spooling(&away, 80_000).await.unwrap();
        assert!(matches!(deployment.spooling(&away, 1).await, Err(Error::Spool(text)) if text.contains("another producer")));
        assert!(matches!(producer.send(Outgoing::new("topic", vec![0; 1_000_000])).await, Err(Error::Refused(_))));
        producer.send_after(Outgoing::new(&deployment.origin, "").key("later"), ms(100)).await.unwrap();
        producer.send_all([0, 1].map(numbered)).await.unwrap();
        let results = futures_util::future::join_all((2..3000).map(|n| producer.send(numbered(n)))).await;
        let (taken, refused) = results.split_at(results.iter().position(Result::is_err).unwrap());
        assert!(refused.iter().all(|result| matches!(result, Err(Error::SpoolFull(_)))));
        assert_eq!(gauge("retry_client_spool_depth"), taken.len() as f64 + 2.0);
        assert!((0.99..=1.0).contains(&gauge("retry_client_spool_used_ratio")));
        drop(producer);
        deployment.forward().await;
        assert_eq!(gauge("retry_client_spool_depth"), 0.0);
        deployment.forward().await;
        taken.len() + 2
    });
    let mut arrived = deployment.delivered(taken + 1);
    arrived.retain(|record| record.id() == "one");
    assert!(
        taken > 1000
            && arrived
                .into_iter()
                .map(|it| it.value.unwrap())
                .eq((0..taken).map(|n| n.to_string().into_bytes()))
    );
}

#[test]
fn a_record_waits_for_its_topic_and_one_that_is_refused_becomes_a_dead_letter() {
    let deployment = Deployment::new("500ms");
    let (_router, late) = (deployment.start(), deployment.topic("late"));
    // For the whole process, because the spool is sent from another thread.
    let metrics = metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder().unwrap();
    runtime().block_on(async {
        let kafka = deployment.client().set("topic.metadata.propagation.max.ms", "100");
        let producer = deployment.spooling(&kafka, 1 << 20).await.unwrap();
        let record =
            |n: usize| Outgoing::new(&late, random_bytes(if n == 7 { 5000 } else { 200 })).key(n.to_string());
        futures_util::future::try_join_all((0..20).map(|n| producer.send(record(n)))).await.unwrap();
        let failed = format!(r#"topic="{late}",outcome="failed""#);
        wait_until("a failed send", || metrics.render().contains(&failed));
        assert!(futures_util::FutureExt::now_or_never(producer.flush()).is_none());
        deployment.kafka.create(&late, 1, &[("max.message.bytes", "1000")]);
        tokio::time::timeout(ms(90_000), producer.flush()).await.unwrap();
    });
    assert!(
        ids(&deployment.kafka.read(&late)).into_iter().eq((0..20).filter(|&n| n != 7).map(|n| n.to_string()))
    );
    let dead = deployment.kafka.expect(&deployment.shared_dead_letters, 1).remove(0);
    assert_eq!((dead.id(), dead.header("origin_topic")), ("7", Some(&*late)));
}

#[test]
fn a_spool_of_the_first_format_is_sent_and_other_files_are_refused() {
    let deployment = Deployment::without_topics("1s");
    deployment.kafka.create(&deployment.origin, 1, &[]);
    let hex = |text: &str| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let dump = include_str!("../../fixtures/spool-1.sql")
        .replace(&hex("t00000000-orders"), &hex(&deployment.origin));
    runtime().block_on(async {
        deployment.write_spool(&dump).await;
        deployment.forward().await;
        for (version, says) in [(2, "later release"), (0, "another program's")] {
            deployment.write_spool(&format!("PRAGMA user_version = {version}")).await;
            assert!(matches!(deployment.spooling(&deployment.client(), 1).await, Err(Error::Spool(text)) if text.contains(says)));
        }
    });
    let arrived = deployment.kafka.expect(&deployment.origin, 3);
    assert_eq!(ids(&arrived), ["single", "first of two", "second of two"]);
    assert_eq!((arrived[0].header("business_id"), &arrived[2].value), (Some("order-1"), &None));
}
