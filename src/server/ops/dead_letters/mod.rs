//! Dead letters: their archive in SQL, and what the commands and the console do with them.
//!
//! Every call blocks. Nothing here is on the way of a record that is being routed.

mod archive;
mod archiver;
mod backup;
mod connection;
mod db;
mod filter;
mod letter;
mod links;
mod location;
mod matching;
mod record_json;
mod redrives;
mod regrouping;
mod schema;
mod selection;
mod storing;

pub use archive::{Archive, ArchivePool, Order, Stats};
pub use archiver::Archiver;
pub use backup::{export, import};
pub use filter::{Filter, States, TimeBound};
pub use letter::{Action, DeadLetter, State, Summary, preview};
pub use location::Location;
pub use record_json::Bytes;
pub use redrives::{DEFAULT_RATE, Outcome as RedriveOutcome, Progress, Redrive, Retrying, Runner};
