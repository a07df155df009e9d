//! The tiers' consumers, from their making to their closing. Both happen on other threads.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::kafka::logs::throttled;
use crate::kafka::router::{Subscription, TierConsumer};
use crate::server::engine::config::Tier;

const RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Consumers {
    pub joining: BTreeMap<Tier, oneshot::Receiver<TierConsumer>>,
    pub open: BTreeMap<Tier, TierConsumer>,
    /// Those that are leaving their groups.
    closing: Vec<oneshot::Receiver<()>>,
}

impl Consumers {
    /// The calling thread is the one that polls.
    pub fn join(&mut self, tier: Tier, subscription: Subscription) {
        let ((made, making), driver) = (oneshot::channel(), thread::current());
        self.joining.insert(tier, making);
        thread::spawn(move || {
            while !made.is_closed() {
                match subscription.join(driver.clone()) {
                    Ok(consumer) => {
                        made.send(consumer).ok();
                        return driver.unpark();
                    }
                    Err(error) => {
                        throttled!(warn, "cannot read {}, and tries again: {error}", subscription.topic)
                    }
                }
                thread::sleep(RETRY);
            }
        });
    }

    /// The tiers that have a consumer by now.
    pub fn tiers(&mut self) -> Vec<Tier> {
        self.joining
            .retain(|&tier, making| making.try_recv().map(|made| self.open.insert(tier, made)).is_err());
        self.open.keys().copied().collect()
    }

    pub fn get(&mut self, tier: Tier) -> &mut TierConsumer {
        self.open.get_mut(&tier).expect("the core has partitions only of tiers that have a consumer")
    }

    pub fn close(&mut self, tier: Tier) {
        self.joining.remove(&tier);
        self.closing.retain_mut(|consumer| consumer.try_recv() == Err(TryRecvError::Empty));
        self.closing.extend(self.open.remove(&tier).map(TierConsumer::close));
    }

    pub fn are_closed(&self) -> bool {
        self.open.is_empty() && self.joining.is_empty()
    }

    /// The process's grace period is the deadline.
    pub fn await_left(&mut self) {
        self.closing.drain(..).for_each(|consumer| drop(consumer.blocking_recv()));
    }
}
