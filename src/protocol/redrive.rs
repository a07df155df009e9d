//! What redrives write to Kafka: the mark on each record, and an archive's claim to its prefix.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::headers::{Contract, Name};
use super::record::Record;
use super::time::Time;

const MAX_ARCHIVE_ID: usize = 64;
const CLAIM: &str = "archive:";

/// The value of `retry_redrive`. This is a stored format: `ARCHIVE REDRIVE LETTER`. Readers skip further words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RedriveMark<'a> {
    pub archive: &'a str,
    pub redrive: i64,
    pub letter: i64,
}

impl RedriveMark<'_> {
    pub fn of(record: &Record) -> Option<RedriveMark<'_>> {
        RedriveMark::parse(Contract::of(record).bytes(Name::RetryRedrive)?)
    }

    pub fn parse(bytes: &[u8]) -> Option<RedriveMark<'_>> {
        let mut words = str::from_utf8(bytes).ok()?.split_ascii_whitespace();
        let archive = words.next().filter(|id| id.len() <= MAX_ARCHIVE_ID)?;
        Some(RedriveMark {
            archive,
            redrive: words.next()?.parse().ok()?,
            letter: words.next()?.parse().ok()?,
        })
    }
}

impl fmt::Display for RedriveMark<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.archive, self.redrive, self.letter)
    }
}

/// A record in the topic of the pauses. This is a stored format, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub archive: String,
    /// Where the archive is, without credentials.
    pub place: String,
    pub by: String,
    pub time: Time,
    pub takes_over: bool,
}

impl Claim {
    /// Each has a key of its own, so that compaction cannot change which came first.
    pub fn encode(&self, unique: u64) -> Record {
        let json = serde_json::to_vec(self).expect("it is text and numbers");
        Record::new(Some(format!("{CLAIM}{unique:016x}").as_bytes()), Some(&json), 0)
    }

    /// The claim that holds once the topic's next record has been read: the first, until one takes over.
    pub fn after(holding: Option<Claim>, record: &Record) -> Option<Claim> {
        let json =
            record.value().filter(|_| record.key().is_some_and(|key| key.starts_with(CLAIM.as_bytes())));
        let next = json.and_then(|json| serde_json::from_slice::<Claim>(json).ok());
        next.filter(|next| next.takes_over || holding.is_none()).or(holding)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::scope::Key;

    #[test]
    fn the_first_claim_holds_until_one_takes_over_and_none_is_a_pause() {
        let mut holding = None;
        for (archive, takes_over, holder) in
            [("a", false, "a"), ("b", false, "a"), ("b", true, "b"), ("a", false, "b")]
        {
            let (place, by) = Default::default();
            let record = Claim { archive: archive.into(), place, by, time: Time(0), takes_over }.encode(7);
            holding = Claim::after(holding, &record);
            assert_eq!(holding.as_ref().unwrap().archive, holder);
            assert_eq!(Key::decode(record.key().unwrap()), None);
        }
    }
}
