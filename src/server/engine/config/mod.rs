//! The configuration: `file` reads it as typed, and `resolved` has it checked and complete.

mod access;
mod advice;
mod archive;
mod breaker;
mod changes;
mod delay_text;
mod file;
mod kafka;
mod lists;
mod masked;
mod names;
mod origins;
mod patterns;
mod policy;
mod policy_file;
mod registry;
mod resolved;
mod rights;
mod subscription;
mod subscription_file;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod toml_errors;
pub mod topics;
mod variables;

pub use access::{Access, Proxy};
pub use archive::{ArchiveConfig, Database, Secret};
pub use breaker::Breaker;
pub use changes::Reload;
pub use file::MAX_FILE_BYTES;
pub use kafka::Property;
pub use masked::MaskedNames;
pub use names::Names;
pub use origins::{Forbidden, Origins};
pub use patterns::Patterns;
pub use policy::{Policies, Policy};
pub use registry::SchemaRegistry;
pub use resolved::{Config, Guarantee};
pub use rights::{Rights, Role};
pub use subscription::{Service, Start, Subscription};
pub use subscription_file::SERVICE_KEYS;
pub use table::{Table, Tier};
pub use text::{ConfigError, nearest};
