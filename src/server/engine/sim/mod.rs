//! The real state machines on a simulated clock, network and cluster. A seed replays a run exactly:
//! `SIM_SEED=17 cargo test sim`. The audit keeps its own account of what was written and promised.

mod audit;
mod breaker_tests;
mod broker;
mod faults;
mod flood_tests;
mod groups;
mod holds;
mod network;
mod router;
mod run;
mod shop;
mod tests;
mod timers;
mod trading;
mod transactions;
mod workload;
mod world;
