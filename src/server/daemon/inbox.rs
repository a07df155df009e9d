//! How other threads reach the driver.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use crate::kafka::state::RequestError;
use crate::kafka::{self, Producer};
use crate::protocol::breaker::Note;
use crate::protocol::scope::Scope;
use crate::protocol::time::{Tick, Time};
use crate::server::engine::breaker::GroupOffsets;
use crate::server::engine::config::{Config, Tier};
use crate::server::engine::holds::Holds;
use crate::server::engine::tier::TierPartition;
use crate::server::engine::transactor::Outcome;
use crate::server::ops::topics::Inventory;

pub enum Message {
    /// With its offset, and the time of the answer.
    Written(usize, Result<i64, RequestError>, Time),
    Transacted(Outcome),
    /// Another router has the same instance name.
    NameTaken,
    /// The slow transaction waits for its turn to commit.
    SlowWritten,
    /// Why transactions cannot be started, or that they now can.
    WriterTrouble {
        slow: bool,
        trouble: Option<String>,
    },
    /// A new producer for the place of a defective one.
    Producer(usize, Result<Producer, kafka::Error>),
    /// Each tier's partitions that no router is known to serve, and when that was asked.
    Unserved(Vec<(Tier, Vec<usize>)>, Tick),
    /// With the configuration that it was taken for.
    Inventory(Arc<Config>, Result<Inventory, kafka::Error>),
    Reconfigure(Arc<Config>, Inventory),
    Logs(Result<Vec<(TierPartition, Range<i64>)>, kafka::Error>),
    Holds(Arc<Holds>),
    /// From the topic of the breakers.
    Note(Note),
    GroupOffsets(Scope, GroupOffsets),
    Stop,
}

/// The sending side. Sending wakes the driver.
#[derive(Clone)]
pub struct Mailbox {
    sender: Sender<Message>,
    driver: Arc<OnceLock<Thread>>,
    awaits_writes: Arc<AtomicBool>,
}

pub fn open() -> (Mailbox, Receiver<Message>) {
    let (sender, receiver) = mpsc::channel();
    (Mailbox { sender, driver: Arc::default(), awaits_writes: Arc::default() }, receiver)
}

impl Mailbox {
    /// Makes the calling thread the one to wake.
    pub fn claim(&self) {
        self.driver.get_or_init(std::thread::current);
    }

    /// Says whether an acknowledgement is worth waking for; most can wait for the next timer.
    /// Returns true if that has just become so, and one may have come unannounced.
    pub fn await_writes(&self, awaits: bool) -> bool {
        !self.awaits_writes.swap(awaits, SeqCst) && awaits
    }

    pub fn send(&self, message: Message) {
        let routine = matches!(message, Message::Written(_, Ok(_), _));
        // Once the driver has ended, nobody needs to hear.
        if self.sender.send(message).is_ok()
            && (!routine || self.awaits_writes.load(SeqCst))
            && let Some(driver) = self.driver.get()
        {
            driver.unpark();
        }
    }

    /// Does blocking work on another thread, and sends its result.
    pub fn spawn(&self, work: impl FnOnce() -> Message + Send + 'static) {
        let mailbox = self.clone();
        tokio::task::spawn_blocking(move || mailbox.send(work()));
    }
}
