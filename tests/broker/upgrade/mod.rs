//! What release 87859e8 stored opens whole in this build.
//!
//! That release wrote the fixtures, and also what is expected of them: what it listed, exported and
//! delivered from the same state. `tests/fixtures/87859e8/README.md` says what each file holds.

mod archive;
mod client;
mod fixtures;
mod replay;
mod router;
mod topic_id;
