//! The binary against a real Apache Kafka broker. `scripts/test` starts one and runs these.
//! A test with `matrix` in its name or its module's runs only with `scripts/test --all`.

mod archive;
mod breakers;
mod client;
mod commands;
mod console;
mod containers;
mod damage;
mod dead_letters;
mod delivery;
mod doctor;
mod exactly_once;
mod examples;
mod groups;
mod guides;
mod held;
mod instances;
mod load;
mod matrix_frameworks;
mod monitoring;
mod observing;
mod own_cluster;
mod pauses;
mod policies;
mod reload;
mod restarts;
mod service;
mod sick_brokers;
mod sql;
mod subscriptions;
mod support;
mod surroundings;
mod suspects;
mod timers;
mod upgrade;
