//! Puts captured records and commits into a deployment's topics and groups.

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::Value;

use super::fixtures::*;
use crate::support::*;

/// Both are lines of fixtures, and the records' topics must be empty.
pub fn replay(deployment: &Deployment, records: &[Value], commits: &[Value]) {
    let mut written = Vec::new();
    for lines in records.chunk_by(|a, b| a["topic"] == b["topic"]) {
        written.extend(deployment.writer.write(text(&lines[0], "topic"), lines.iter().map(record)));
    }
    for commit in commits {
        let is_its_own =
            |line: &Value| ["topic", "partition"].iter().all(|field| line[field] == commit[field]);
        let log: Vec<_> = records.iter().zip(&written).filter(|(line, _)| is_its_own(line)).collect();
        assert!(log.iter().all(|(line, record)| line["offset"] == record.offset), "offsets moved: {commit}");
        store(deployment, commit, &restamped(commit["metadata"].as_str().unwrap_or_default(), &log));
    }
}

/// `NEWEST` in `rr1 TOPIC OFFSET NEWEST SET` is the timestamp of a record, and the broker has given
/// that record a new one. With the old one, the set would be taken for that of a truncated log.
fn restamped(metadata: &str, log: &[(&Value, &Record)]) -> String {
    let Some(newest) = metadata.split(' ').nth(3) else { return metadata.to_owned() };
    let captured: i64 = newest.parse().unwrap();
    let (_, record) = log.iter().rfind(|(line, _)| line["timestamp"] == captured).unwrap();
    metadata.replace(newest, &record.time().to_string())
}

fn store(deployment: &Deployment, commit: &Value, metadata: &str) {
    let mut list = TopicPartitionList::new();
    let mut element = list.add_partition(text(commit, "topic"), number(commit, "partition") as i32);
    element.set_offset(Offset::Offset(number(commit, "offset"))).unwrap();
    element.set_metadata(metadata);
    let mut config = deployment.kafka.config.clone();
    let consumer: BaseConsumer = config.set("group.id", text(commit, "group")).create().unwrap();
    wait_until("the group to take a commit", || consumer.commit(&list, CommitMode::Sync).is_ok());
}
