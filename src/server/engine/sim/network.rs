//! Requests and answers between a router and the cluster. Any one of them can be held back or dropped.

use std::time::Duration;

use super::world::{Connection, World};
use crate::kafka::state::{ErrorClass, RequestError};
use crate::protocol::time::Time;

impl World {
    /// Holds back the next request, and with it those behind it on its connection.
    pub fn delay_next_request(&mut self, delay: Duration) {
        if !delay.is_zero() {
            self.network.faults.insert(self.network.messages + 1, Some(delay));
        }
    }

    /// Has the cluster `serve` a request, which it leaves unanswered with `None`, and gives the
    /// router the answer. After `timeout`, if it has one, the router's client answers in its place.
    pub fn request<T: 'static>(
        &mut self,
        (index, connection): (usize, Connection),
        timeout: Option<Duration>,
        serve: impl FnOnce(&mut World) -> Result<Option<Result<T, RequestError>>, String> + 'static,
        answered: impl FnOnce(&mut World, usize, Result<T, RequestError>) + 'static,
    ) {
        let (there, back, life) =
            (self.network.transmit(), self.network.transmit(), self.routers[index].life);
        let (deadline, latency) =
            (timeout.map(|timeout| self.now + timeout), Duration::from_millis(self.rng.u64(1..10)));
        // A connection keeps its requests in order.
        let last = self.routers[index].connections.entry(connection).or_default();
        let arrival = there.map(|delay| (self.now + latency + delay).max(*last));
        *last = arrival.unwrap_or(*last);
        let reply = move |world: &mut World, answer: Option<(Time, Result<T, RequestError>)>| {
            let in_time = answer.filter(|(at, _)| deadline.is_none_or(|deadline| *at <= deadline));
            let timed_out =
                deadline.map(|at| (at, Err(RequestError::new(ErrorClass::TimedOut, "no answer"))));
            if let Some((at, answer)) = in_time.or(timed_out).filter(|_| world.routers[index].life == life) {
                world.tell(index, at.since(world.now), |world, index| answered(world, index, answer));
            }
        };
        match arrival {
            Some(at) if deadline.is_none_or(|deadline| at <= deadline) => self.schedule(at, move |world| {
                let answer = serve(world)?;
                reply(world, back.map(|delay| world.now + delay + Duration::from_millis(1)).zip(answer));
                Ok(())
            }),
            late => {
                reply(self, None);
                late.into_iter()
                    .zip([serve])
                    .for_each(|(at, serve)| self.schedule(at, |world| serve(world).map(drop)));
            }
        }
    }
}
