//! A subscription's decisions: which record a call is for, what its request says, and what its answer means.

mod answer;
mod identity;
mod request;
#[cfg(test)]
mod tests;

pub use answer::{MAX_ANSWER_BYTES, Verdict, wait_in_place};
pub use identity::Read;
pub use request::headers;
