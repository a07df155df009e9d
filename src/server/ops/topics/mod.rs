//! The topics that the router needs: what they are, what they should be, and the difference.

mod acls;
mod inventory;
mod plan;
mod safety;
mod wanted;

pub use acls::{Acl, acls};
pub use inventory::{Inventory, TopicState};
pub use plan::{Change, Plan};
pub use safety::{Hazard, forgets_timers};
pub use wanted::{HEADER_ROOM, Role, Wanted, wanted};

pub const TIMESTAMP_TYPE: &str = "message.timestamp.type";
pub const CLEANUP_POLICY: &str = "cleanup.policy";
pub const RETENTION_MS: &str = "retention.ms";
pub const RETENTION_BYTES: &str = "retention.bytes";
pub const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
pub const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";
pub const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
