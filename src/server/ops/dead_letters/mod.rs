//! Dead letters: their archive in SQL, and what the commands and the console do with them.
//!
//! Every call blocks. Nothing here is on the way of a record that is being routed.

mod archive;
mod archiver;
mod backup;
mod clearing;
mod connection;
mod db;
mod erasing;
mod filter;
mod letter;
mod links;
mod location;
mod matching;
mod record_json;
mod redrives;
mod regrouping;
mod reports;
mod reveals;
mod schema;
mod selection;
mod storing;
mod summary;

pub use archive::{Archive, ArchivePool, ExceptionStats, Order, Stats};
pub use archiver::Archiver;
pub use backup::{export, import};
pub use filter::{Filter, States, TimeBound};
pub use letter::{Action, DeadLetter, Links, State};
pub use location::Location;
pub use record_json::Bytes;
pub use redrives::{DEFAULT_RATE, MAX_VALUE, Outcome as RedriveOutcome, Progress, Redrive, Retrying, Runner};
pub use reports::{ListedLetter, WholeLetter};
pub use summary::{Summary, preview};
