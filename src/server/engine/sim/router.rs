//! A simulated router: the real core behind a driver that speaks to the simulated cluster.

use std::time::Duration;

use super::audit::{Verdict, id_of};
use super::broker::{HELD, STEADY, TIMERS};
use super::world::{Connection, Producer, Router, Sabotage, Sent, World};
use crate::kafka::state::{OVERDUE, SESSION_TIMEOUT, WRITE_TIMEOUT};
use crate::protocol::headers::Contract;
use crate::protocol::time::Time;
use crate::server::engine::tier::{Action, Report, TierPartition, Troubles, Write};

const SECOND: Duration = Duration::from_secs(1);
/// After which librdkafka makes a fetch again.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

impl World {
    /// One turn of the driver's loop.
    pub fn drive(&mut self, index: usize) -> Verdict {
        let mut now = self.clock(index);
        self.act(index)?;
        while self.poll_rebalance(index) {
            self.act(index)?;
        }
        self.probe(index)?;
        self.fetch(index)?;
        if self.sabotage == Sabotage::ClockAhead {
            now.wall.0 += 1;
        }
        let wait = self.routers[index].core.advance(now);
        let acted = self.act(index)?;
        self.audit_readiness(index)?;

        let router = &mut self.routers[index];
        if router.core.is_stopping() && router.consumers.is_empty() {
            self.restart(index, 0);
            return Ok(());
        }
        let readable = router.cursors.iter().filter(|&(source, cursor)| {
            router.knows_a_broker
                && router.core.wants_records(source.tier)
                && cursor.next < self.broker.logs[source].end
        });
        let fetch = readable.filter_map(|(_, cursor)| cursor.fetching).min();
        // The driver's regular upkeep, which matters only while a commit trails its consumer.
        let trails = router
            .cursors
            .iter()
            .any(|(&source, cursor)| router.core.position(source).is_some_and(|at| at < cursor.next));
        let wait = if trails { wait.min(SECOND) } else { wait };
        // An answered rebalance may have another behind it.
        let wait = if acted && router.consumers.values().any(|it| !it.rebalances.is_empty()) {
            Duration::ZERO
        } else {
            wait
        };
        router.wake = (self.now + wait)
            .min(router.next_probe)
            .min(fetch.unwrap_or(Time(i64::MAX)))
            .max(Time(self.now.0 + 1));
        if router.core.wants_catalog() && !std::mem::replace(&mut router.catalog_asked, true) {
            self.tell(index, SECOND, |world, index| {
                world.request(
                    (index, Connection::Admin),
                    Some(WRITE_TIMEOUT),
                    |_| Ok(Some(Ok(()))),
                    |world, index, answer| {
                        world.routers[index].catalog_asked = false;
                        answer.into_iter().for_each(|()| world.give_catalog(index));
                    },
                )
            });
        }
        Ok(())
    }

    pub fn is_ready(&self, index: usize) -> bool {
        self.routers[index].core.problem(&Troubles::default(), self.clock(index)).is_none()
    }

    fn audit_readiness(&self, index: usize) -> Verdict {
        let unwell = self.routers[index].consumers.iter().find(|(_, consumer)| {
            consumer.is_outside
                || consumer.dropped.is_some_and(|since| self.now > since + SESSION_TIMEOUT)
                || consumer.unconfirmed_since.is_some_and(|since| self.now > since + OVERDUE)
        });
        // A consumer that is being replaced does not count, and only a changed configuration replaces one.
        match unwell.filter(|_| !self.routers[index].reconfigured && self.is_ready(index)) {
            Some((tier, _)) => {
                Err(format!("a router is ready although it is outside the group of {tier}, or cannot commit"))
            }
            None => Ok(()),
        }
    }

    /// The bootstrap thread's regular check, for as long as it finds something wrong.
    pub fn check_brokers(&mut self, index: usize) {
        let router = &mut self.routers[index];
        if !router.knows_a_broker {
            // The bootstrap servers may not answer either, at first.
            router.knows_a_broker = router.bootstrap.is_due(false) && (self.healed || self.rng.bool());
            self.tell(index, SECOND, World::check_brokers);
        } else {
            router.bootstrap.is_due(true);
        }
    }

    fn probe(&mut self, index: usize) -> Verdict {
        let (wall, router) = (self.clock(index).wall, &mut self.routers[index]);
        if self.now >= router.next_probe {
            router.next_probe = self.now + PROBE_INTERVAL;
            for source in router.cursors.keys() {
                router.core.handle_log(*source, 0..self.broker.logs[source].end, wall);
            }
        }
        self.act(index).map(drop)
    }

    fn fetch(&mut self, index: usize) -> Verdict {
        let wall = self.clock(index).wall;
        for source in self.routers[index].cursors.keys().copied().collect::<Vec<_>>() {
            let Router { core, cursors, knows_a_broker, .. } = &mut self.routers[index];
            let cursor = cursors.get_mut(&source).expect("it was just listed");
            if cursor.fetching.is_some() {
                core.handle_position(source, cursor.next);
            }
            let log = &self.broker.logs[&source];
            if cursor.next >= log.end
                || cursor.fetching.is_none_or(|at| at > self.now)
                || !core.wants_records(source.tier)
                || !*knows_a_broker
            {
                continue;
            }
            let delay = self.network.transmit().unwrap_or(FETCH_TIMEOUT);
            if !delay.is_zero() {
                cursor.fetching = Some(self.now + delay);
                continue;
            }
            // As with librdkafka, the rest of a batch still comes after the core has asked for a pause.
            let unread = log.from(cursor.next);
            let batch = &unread[..unread.len().min(self.rng.usize(1..20))];
            for fetched in batch {
                self.audit.read(&fetched.record, wall);
                core.handle_record(source, fetched.clone(), wall);
                cursor.next = fetched.offset + 1;
            }
            if batch.len() == unread.len() && self.rng.bool() {
                cursor.next = log.end;
            }
        }
        // Each partition may keep one record beyond the limit.
        let limit = self.config.memory + self.broker.logs.len() * 1000;
        match self.routers[index].core.memory_used() {
            used if used > limit => Err(format!("{used} bytes are held, and the limit is {limit}")),
            _ => Ok(()),
        }
    }

    /// Returns whether there was anything to do.
    fn act(&mut self, index: usize) -> Result<bool, String> {
        let mut acted = false;
        while let Some(action) = self.routers[index].core.poll_action() {
            let cursors = &mut self.routers[index].cursors;
            acted = true;
            match action {
                Action::Write(write) => self.send(index, &write)?,
                Action::Transact(transaction) => self.transact(index, transaction)?,
                Action::GiveTurn(commits) => self.give_turn(index, commits)?,
                Action::Join { tier, .. } => self.join(index, tier),
                Action::Group(tier, action) => self.execute(index, tier, action)?,
                Action::Pause(source) => {
                    cursors.get_mut(&source).ok_or("paused an unassigned partition")?.fetching = None
                }
                Action::Resume(source, offset) => {
                    let cursor = cursors.get_mut(&source).ok_or("resumed an unassigned partition")?;
                    (cursor.next, cursor.fetching) = (offset, Some(Time(self.now.0 + self.rng.i64(1..200))));
                }
                Action::Report(Report::Written { step, routed, .. }) => {
                    let now = self.clock(index);
                    let suspects = &mut self.routers[index].suspects;
                    suspects.handle_record(
                        &routed,
                        &Contract::of(&routed.record),
                        step.kind,
                        routed.origin.as_ref(),
                        now.tick,
                    );
                    if let Some(note) = suspects.poll_notes(now).pop() {
                        return Err(format!("a correct application was suspected: {note:?}"));
                    }
                }
                Action::Breaker(request) => self.serve_breaker(index, request),
                Action::Report(_) => {}
            }
        }
        Ok(acted)
    }

    /// Audits a write as it is made.
    pub fn audit_write(&self, index: usize, write: &Write) -> Result<Sent, String> {
        let (router, source, id) = (&self.routers[index], write.source, id_of(&write.record));
        self.audit.sent(write, self.clock(index).wall)?;
        let offset = router.core.offset_of(write.id).ok_or("a write is not pending")?;
        let origin = self.broker.logs[&source].from(offset).first().filter(|record| record.offset == offset);
        if origin.map(|record| id_of(&record.record)) != Some(id) {
            Err(format!("{source:?} does not have record {id} at {offset}"))
        } else if !router.cursors.contains_key(&source) {
            Err(format!("record {id} was written by a router that had let go of {source:?}"))
        } else if router.consumers[&source.tier].dropped.is_some_and(|at| self.now > at + SESSION_TIMEOUT) {
            Err(format!("record {id} was written over a session after its router was dropped from the group"))
        } else if router.paused && *write.topic == *STEADY {
            Err(format!("record {id} was delivered during a pause"))
        } else {
            Ok(Sent { write: write.clone(), offset })
        }
    }

    fn send(&mut self, index: usize, write: &Write) -> Verdict {
        let (sent, id, router) = (self.audit_write(index, write)?, write.id, &mut self.routers[index]);
        if router.producer.health.defect().is_some() && self.sabotage != Sabotage::KeepProducer {
            router.producer = Producer { generation: router.producer.generation + 1, ..Producer::default() };
        }
        let Producer { generation, is_stuck, .. } = router.producer;
        let serve = move |world: &mut World| {
            let answer = world.broker.judge(&sent.write, &mut world.rng).filter(|_| !is_stuck);
            let offset = world.next_offset(&sent.write);
            match answer {
                Some(Ok(())) => world.store(sent, true)?,
                None if !is_stuck && world.rng.bool() => world.store(sent, false)?,
                _ => {}
            }
            Ok(answer.map(|answer| answer.map(|()| offset)))
        };
        self.delay_next_request(self.broker.delay(write));
        self.request(
            (index, Connection::Producer(generation, write.slow)),
            Some(WRITE_TIMEOUT),
            serve,
            move |world, index, answer| {
                let (now, router) = (world.clock(index), &mut world.routers[index]);
                if let (Err(error), true) = (&answer, router.producer.generation == generation) {
                    router.producer.health.handle_error(error);
                }
                router.core.handle_written(id, answer.map_err(|error| error.class), None, now);
            },
        );
        Ok(())
    }

    /// Only those of the shop's topic matter.
    pub fn next_offset(&self, write: &Write) -> i64 {
        self.shop.logs[write.partition].len() as i64
    }

    pub fn store(&mut self, Sent { write, offset }: Sent, acknowledged: bool) -> Verdict {
        if acknowledged {
            self.audit.passed_on(write.source, offset);
        }
        match self.config.names.tier_of(&write.topic) {
            Some(tier) => self.append(TierPartition { tier, partition: write.partition }, write.record),
            None if *write.topic == *TIMERS => self.append_timer(write.record),
            None if *write.topic == *HELD => self.append_held(write.record),
            None => {
                self.audit.arrived(&write.topic, &write.record, self.now)?;
                if self.audit.promises.failures_come_back {
                    self.shop.take(&write.topic, write.partition, write.record, self.now);
                }
            }
        }
        Ok(())
    }
}
