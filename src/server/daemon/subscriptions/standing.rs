//! How one subscription stands on this router: its state, its calls and its lag, for the log, the metrics and the notes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use metrics::{Counter, counter, describe_counter, describe_gauge, gauge};
use tracing::{error, info, warn};

use crate::kafka::lock;
use crate::protocol::subscription::{Calls, Served, State};
use crate::server::engine::config::Subscription;

const STATE: &str = "retry_router_subscription_state";
const CALLS: &str = "retry_router_subscription_calls_total";
const LAG: &str = "retry_router_subscription_lag";
const WINDOW: Duration = Duration::from_secs(60);
/// After an error in its work it is failing for this long, so that one that keeps coming back shows as one state.
const DOUBT: Duration = Duration::from_secs(15);
/// So that every subscription's problem fits in one note.
const PROBLEM_BYTES: usize = 1000;

pub enum Call {
    Done,
    Rejected,
    /// With a cause that has nothing of the record in it.
    Failed(String),
}

pub struct Standing {
    group: String,
    topics: Vec<String>,
    /// Done, failed and rejected.
    counters: [Counter; 3],
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    state: State,
    /// Why it last failed to run.
    error: String,
    /// It has joined its group since that.
    has_run: bool,
    doubted_until: Option<Instant>,
    last_failure: String,
    calls: Calls,
    /// `calls` as they were at each report of the last minute.
    history: VecDeque<(Instant, Calls)>,
}

impl Standing {
    pub fn new(Subscription { group, topics, .. }: &Subscription) -> Standing {
        describe_gauge!(STATE, "1 while a subscription is in this state on this router.");
        describe_counter!(CALLS, "Calls to a subscription's service, by how they ended.");
        describe_gauge!(
            LAG,
            "Offsets of a topic and its return topic that a subscription has yet to finish."
        );
        let counters = ["done", "failed", "rejected"]
            .map(|it| counter!(CALLS, "group" => group.clone(), "outcome" => it));
        let standing =
            Standing { group: group.clone(), topics: topics.clone(), counters, inner: Mutex::default() };
        standing.show(Some(State::Starting));
        standing
    }

    pub fn count(&self, call: Call) {
        let ([done, failed, rejected], inner) = (&self.counters, &mut *lock(&self.inner));
        let (counter, count) = match call {
            Call::Done => (done, &mut inner.calls.done),
            Call::Rejected => (rejected, &mut inner.calls.rejected),
            Call::Failed(cause) => {
                inner.last_failure = cause;
                (failed, &mut inner.calls.failed)
            }
        };
        counter.increment(1);
        *count += 1;
    }

    /// A reading may come after the subscription has ended.
    pub fn lag(&self, topic: &str, records: u64) {
        if lock(&self.inner).state != State::Unserved {
            gauge!(LAG, "group" => self.group.clone(), "topic" => topic.to_owned()).set(records as f64);
        }
    }

    pub fn fail(&self, error: String) {
        let mut inner = lock(&self.inner);
        if inner.state != State::Failing || inner.error != error {
            error!(reason = error, "the subscription cannot run, and is tried again");
        }
        if std::mem::take(&mut inner.has_run) {
            inner.doubted_until = Some(Instant::now() + DOUBT);
        }
        (inner.state, inner.error) = (State::Failing, error);
        self.show(Some(State::Failing));
    }

    pub fn set(&self, state: State) {
        let mut inner = lock(&self.inner);
        inner.has_run = true;
        match state {
            _ if inner.doubted_until.is_some_and(|until| Instant::now() < until) => return,
            _ if std::mem::replace(&mut inner.state, state) == state => return,
            State::Down => {
                warn!(cause = inner.last_failure, "the service is down; its records wait, and it is probed")
            }
            _ => info!("the subscription is {}", state.as_str()),
        }
        self.show(Some(state));
    }

    pub fn report(&self) -> Served {
        let (now, Inner { state, error, last_failure, calls, history, .. }) =
            (Instant::now(), &mut *lock(&self.inner));
        history.push_back((now, *calls));
        history.retain(|(at, _)| now - *at <= WINDOW);
        let problem = match state {
            State::Failing => Some(error),
            State::Down => Some(last_failure),
            _ => None,
        };
        Served {
            group: self.group.clone(),
            state: *state,
            problem: problem.map(|text| text[..text.floor_char_boundary(PROBLEM_BYTES)].to_owned()),
            calls: calls.join(history[0].1, u64::saturating_sub),
        }
    }

    /// A subscription that has been removed must raise no alert.
    pub fn close(&self) {
        self.topics.iter().for_each(|topic| self.lag(topic, 0));
        lock(&self.inner).state = State::Unserved;
        self.show(None);
    }

    fn show(&self, current: Option<State>) {
        for state in State::SERVED {
            gauge!(STATE, "group" => self.group.clone(), "state" => state.as_str())
                .set(u8::from(Some(state) == current));
        }
    }
}
