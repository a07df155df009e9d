//! The router's core: a state machine for every tier that does no I/O and reads no clock.
//!
//! A driver feeds it events (`handle_*`), lets it act on the time ([`Core::advance`]) and carries
//! out its actions. It takes partitions from the tiers' groups (`groups`), reads their records into
//! windows (`reading`, `evicting`, `skim`), writes them out when their time comes (`writing`), and commits them only
//! once they are acknowledged (`written`), or in the same transaction (`transacting`). It also
//! counts and decides for the circuit breakers (`breakers`).

mod action;
mod breakers;
mod core;
mod evicting;
mod groups;
mod health;
mod loads;
mod memory;
mod partition;
mod reading;
mod rewinds;
mod skim;
mod topics;
mod transacting;
mod window;
mod writing;
mod written;

pub use self::core::Core;
pub use action::*;
pub use health::{STALLED, TierStats, Troubles};
