//! The records that leave the held topic in one round.
//!
//! The entry tier refuses a record that is larger than it now takes, and others with it. So rounds are halved
//! until that record is alone, and it then becomes a dead letter.

use crate::protocol::headers::Cause;
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::catalog::Catalog;
use crate::server::engine::config::Config;
use crate::server::engine::route::{Entry, admit};

const MAX_RECORDS: usize = 1000;
const MAX_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Leaving {
    records: Vec<Record>,
    /// Theirs in the held topic.
    offsets: Vec<i64>,
    bytes: usize,
    /// How many records fewer a round takes, since one was refused.
    fewer: usize,
    /// The offset of the last record that was refused by itself.
    refused: Option<i64>,
}

impl Leaving {
    pub fn clear(&mut self) {
        *self = Leaving { fewer: self.fewer, refused: self.refused, ..Leaving::default() };
    }

    pub fn add(&mut self, offset: i64, record: Option<Record>) {
        let Some(record) = record else { return };
        self.bytes += record.size();
        self.records.push(record);
        self.offsets.push(offset);
    }

    pub fn is_full(&self) -> bool {
        self.offsets.len() + self.fewer >= MAX_RECORDS || self.bytes >= MAX_BYTES
    }

    /// The records for the entry tier, and the dead letter of one that it has refused.
    pub fn take(&mut self, config: &Config, catalog: &Catalog, now: Time) -> (Vec<Record>, Option<Record>) {
        let mut records = std::mem::take(&mut self.records);
        let letter = self.offsets.iter().position(|&offset| Some(offset) == self.refused).map(|place| {
            let entry = Entry::now(config, now);
            let mut routed = admit(&records.remove(place), entry, config, catalog, now);
            let detail = format!("{} refused it when its hold ended.", config.entry_topic());
            routed.dead_letter(Cause::Undeliverable, &detail, now);
            routed.name_prefix(&config.names.prefix);
            routed.record
        });
        (records, letter)
    }

    pub fn handle_written(&mut self) {
        self.fewer = self.fewer.saturating_sub(1);
    }

    pub fn handle_refused(&mut self) {
        self.fewer = MAX_RECORDS - (self.offsets.len() / 2).max(1);
        if let [offset] = self.offsets[..] {
            self.refused = Some(offset);
        }
    }
}
