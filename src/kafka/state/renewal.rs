//! When a client has to start afresh. librdkafka can leave one silent for good after its cluster is well again.

use super::errors::{ErrorClass, RequestError};

/// Whether a producer must be replaced.
#[derive(Debug, Default)]
pub struct ProducerHealth(Option<String>);

impl ProducerHealth {
    /// One that has seen a partition without a leader can go on timing out after the leader is back.
    /// And what timed out in a transaction may still be on its way, until a new producer fences it.
    pub fn handle_error(&mut self, error: &RequestError) {
        if matches!(error.class, ErrorClass::TimedOut | ErrorClass::Fatal) {
            self.0.get_or_insert_with(|| error.to_string());
        }
    }

    /// librdkafka sends a request again when its connection fails, and the first copy may still be on its way.
    /// A late `EndTxn` would end the producer's next transaction, unless a new producer has fenced it.
    pub fn handle_coordinator_lost(&mut self) {
        self.0.get_or_insert_with(|| "its connection to the transaction coordinator failed".to_owned());
    }

    /// Why it must be replaced, if it must.
    pub fn defect(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

/// Whether a client must be given its bootstrap servers again.
#[derive(Debug, Default)]
pub struct Bootstrap {
    misses: u64,
}

impl Bootstrap {
    /// Takes a regular check. It says yes ever more rarely, because librdkafka keeps each list that it is given.
    pub fn is_due(&mut self, knows_a_broker: bool) -> bool {
        self.misses = if knows_a_broker { 0 } else { self.misses + 1 };
        self.misses.is_power_of_two()
    }
}
