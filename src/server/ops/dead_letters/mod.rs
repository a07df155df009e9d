//! Dead letters: their archive in SQL, and what the commands and the console do with them.
//!
//! Every call blocks. Nothing here is on the way of a record that is being routed.

mod archive;
mod backup;
mod db;
mod filter;
mod intake;
mod letter;
mod location;
mod readable;
mod redrive;
mod resolving;
mod storing;

pub use archive::{Archive, Order, Stats};
pub use backup::{Bytes, RecordJson, export, import};
pub use filter::{Filter, Sought};
pub use intake::Intake;
pub use letter::{Action, Letter, Summary};
pub use location::Location;
pub use readable::{inert_json, readable};
pub use redrive::{DEFAULT_RATE, Redrive};
pub use resolving::{Progress, discard};
