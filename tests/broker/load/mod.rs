//! Tests that keep the machine busy. `.config/nextest.toml` gives them room, so that they make no
//! other test late.

mod floods;
mod rates;
mod replicas;
mod slow_origins;
mod traffic;
