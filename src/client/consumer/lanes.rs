//! Whose turn it is: lanes by priority, and a lane's partitions in rotation.

use std::sync::Arc;

use tokio::time::Instant;

use super::Consumer;
use super::input::Input;
use super::partition::{Job, Partition};
use crate::client::Error;
use crate::kafka::PartitionQueue;
use crate::kafka::state::TopicPartition;
use crate::protocol::ledger::Commit;

pub struct Lanes {
    lanes: Vec<Lane>,
    inputs: Vec<Arc<Input>>,
    lower_share: f64,
    next_id: u64,
}

#[derive(Default)]
struct Lane {
    /// In the order of their ids.
    partitions: Vec<Partition>,
    turn: usize,
    /// Turns that are due to the lanes below.
    owed: f64,
    is_paused: bool,
}

impl Lanes {
    pub fn new(consumer: &Consumer) -> Lanes {
        let inputs = consumer.topics.iter().enumerate().flat_map(|(lane, origin)| {
            consumer.inputs(origin).map(move |topic| {
                Arc::new(Input::new(
                    topic,
                    origin.clone(),
                    consumer.group.clone(),
                    consumer.ordered.is_some(),
                    lane,
                ))
            })
        });
        let lanes = consumer.topics.iter().map(|_| Lane::default()).collect();
        Lanes { lanes, inputs: inputs.collect(), lower_share: consumer.lower_share, next_id: 0 }
    }

    pub fn add(&mut self, of: &TopicPartition, queue: PartitionQueue, commit: Option<&Commit>) {
        let input = self.inputs.iter().find(|input| *input.topic == *of.topic);
        let input = input.expect("only what it subscribed to is assigned").clone();
        self.next_id += 1;
        let lane = &mut self.lanes[input.lane];
        lane.partitions.push(Partition::new(self.next_id, of.clone(), input, queue, commit));
    }

    pub fn remove(&mut self, released: &[TopicPartition]) {
        self.lanes.iter_mut().for_each(|lane| lane.partitions.retain(|it| !released.contains(&it.name)));
    }

    pub fn partitions(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.lanes.iter_mut().flat_map(|lane| &mut lane.partitions)
    }

    /// `None` if the partition has gone since.
    pub fn owner(&mut self, job: &Job) -> Option<&mut Partition> {
        let partitions = &mut self.lanes[job.message.input.lane].partitions;
        let index = partitions.binary_search_by_key(&job.owner, |partition| partition.id).ok()?;
        Some(&mut partitions[index])
    }

    pub fn pause(&mut self, is_paused: impl Fn(&str) -> bool) {
        self.inputs.iter().for_each(|input| self.lanes[input.lane].is_paused = is_paused(&input.origin));
    }

    pub fn next_due(&self) -> Option<Instant> {
        let partitions = self.lanes.iter().filter(|lane| !lane.is_paused).flat_map(|lane| &lane.partitions);
        partitions.filter_map(Partition::next_due).min()
    }

    /// If it `wants_new`, a record that has waited is taken only when no partition has another.
    pub fn take(&mut self, now: Instant, wants_new: bool) -> Result<Option<Job>, Error> {
        if wants_new && let Some(job) = take(&mut self.lanes, self.lower_share, None)? {
            return Ok(Some(job));
        }
        take(&mut self.lanes, self.lower_share, Some(now))
    }
}

fn take(lanes: &mut [Lane], share: f64, due_by: Option<Instant>) -> Result<Option<Job>, Error> {
    let Some((lane, lower)) = lanes.split_first_mut() else { return Ok(None) };
    lane.owed = lane.owed.min(1.0) + share;
    let cedes = lane.owed >= 1.0;
    if cedes && let Some(job) = take(lower, share, due_by)? {
        lane.owed -= 1.0;
        return Ok(Some(job));
    }
    for _ in 0..if lane.is_paused { 0 } else { lane.partitions.len() } {
        lane.turn = (lane.turn + 1) % lane.partitions.len();
        if let Some(job) = lane.partitions[lane.turn].take(due_by)? {
            return Ok(Some(job));
        }
    }
    if cedes { Ok(None) } else { take(lower, share, due_by) }
}
