//! The writes that only the router and its commands make.

use std::sync::mpsc;
use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;

use super::cluster::Cluster;
use crate::kafka::consumer::commit_list;
use crate::kafka::error::{Error, REQUEST_TIMEOUT};
use crate::kafka::raw::router::GroupMetadata;
use crate::kafka::state::{Commits, ErrorClass, ProducerKind, RequestError};
use crate::kafka::writer::Writer;
use crate::protocol::record::Record;

impl Cluster {
    /// Returns once the record is acknowledged.
    pub fn write(&self, topic: &str, partition: Option<usize>, record: &Record) -> Result<(), Error> {
        Writer::open(&self.settings.router_producer(ProducerKind::Shared, None), None)?
            .write_all(&[(topic, partition, record)])
    }
}

impl Writer {
    /// Whether the broker has given its id a newer epoch.
    pub fn is_fenced(&self) -> bool {
        self.producer.0.client().fatal_error().is_some_and(|(code, _)| code == RDKafkaErrorCode::Fenced)
    }

    /// Adds each group's commits to the transaction. If a group's coordinator has left the cluster,
    /// librdkafka ignores its deadline here, so this runs on a thread that can be left to end later.
    pub fn send_offsets<'a>(
        &self,
        groups: impl Iterator<Item = (&'a Commits, GroupMetadata)>,
    ) -> Result<(), RequestError> {
        let groups: Vec<_> = groups.map(|(commits, group)| (commit_list(commits), group)).collect();
        let (producer, (done, outcome)) = (self.producer.0.clone(), mpsc::channel());
        std::thread::spawn(move || {
            let client = producer.client().native_client();
            done.send(
                groups.iter().try_for_each(|(list, group)| group.send_offsets(client, list, REQUEST_TIMEOUT)),
            )
        });
        let outcome = outcome.recv_timeout(REQUEST_TIMEOUT + Duration::from_secs(1));
        Ok(outcome.map_err(|_| {
            RequestError::new(ErrorClass::TimedOut, "the group's coordinator did not answer")
        })??)
    }
}
