//! Whether the router is alive, and whether it is ready.

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::kafka::lock;

/// A driver that has not come round for this long is stuck, and only a restart would help.
const STUCK_AFTER: Duration = Duration::from_secs(30);

/// What the driver last said about itself.
#[derive(Clone)]
pub struct Health {
    state: Arc<Mutex<State>>,
    console: Arc<OnceLock<SocketAddr>>,
    /// The file has changed, and the router has not taken it up.
    pub config_is_rejected: Arc<AtomicBool>,
}

#[derive(Clone)]
struct State {
    /// Why it is not ready, if it is not.
    problem: Option<String>,
    /// `None` until the driver starts. Waiting for Kafka is nothing that a restart would mend.
    heard: Option<Instant>,
}

impl Health {
    pub fn starting() -> Health {
        let state = State { problem: Some("starting".to_owned()), heard: None };
        Health {
            state: Arc::new(Mutex::new(state)),
            console: Arc::default(),
            config_is_rejected: Arc::default(),
        }
    }

    pub fn serving_console(&self, address: SocketAddr) {
        self.console.get_or_init(|| address);
    }

    pub fn console(&self) -> Option<SocketAddr> {
        self.console.get().copied()
    }

    /// Says why the driver has not started.
    pub fn waiting(&self, problem: String) {
        lock(&self.state).problem = Some(problem);
    }

    /// The driver's regular word: what keeps it from working, if anything.
    pub fn report(&self, problem: Option<String>) {
        *lock(&self.state) = State { problem, heard: Some(Instant::now()) };
    }

    pub fn ready(&self) -> Result<(), String> {
        self.alive()?;
        lock(&self.state).problem.clone().map_or(Ok(()), Err)
    }

    pub(super) fn alive(&self) -> Result<(), String> {
        match lock(&self.state).heard {
            Some(heard) if heard.elapsed() > STUCK_AFTER => Err("the routing thread is stuck".to_owned()),
            _ => Ok(()),
        }
    }
}
