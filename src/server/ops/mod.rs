//! What commands and the console both do. Every call blocks, and needs no running router.

pub mod arrivals;
pub mod dead_letters;
pub mod doctor;
pub mod find;
pub mod held;
pub mod load;
pub mod mask;
mod parallel;
pub mod pauses;
pub mod readable;
pub mod schemas;
pub mod search;
pub mod status;
pub mod status_report;
pub mod subscriptions;
pub mod suspects;
pub mod timers;
pub mod topics;
pub mod trace;
pub mod view;
