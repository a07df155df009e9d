//! The topics that the router needs: what they are, what they should be, and the difference.

mod acls;
mod inventory;
mod plan;
mod safety;
mod wanted;

pub use acls::{Acl, acls};
pub use inventory::*;
pub use plan::{Change, Plan};
pub use safety::{Hazard, forgets_timers};
pub use wanted::{HEADER_ROOM, Role, Wanted, wanted};
