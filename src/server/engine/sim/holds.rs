//! The topics of the pauses and the breakers, and the held topic with the real state machine of its leader.

use std::sync::Arc;
use std::time::Duration;

use super::broker::{PARTITIONS, STEADY};
use super::world::World;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::breaker::{Note, encode};
use crate::protocol::held::Index;
use crate::protocol::pause::Pause;
use crate::protocol::record::{Fetched, Record};
use crate::protocol::scope::{Key, Scope};
use crate::server::engine::breaker::Request;
use crate::server::engine::held::{Conditions, HeldLog};
use crate::server::engine::holds::Holds;
use crate::server::engine::tier::TierPartition;

const LATENCY: Duration = Duration::from_millis(10);
const ROUND_MS: u64 = 50;

impl World {
    /// One router alone hears that the steady origin is paused, or that it is not.
    pub fn set_paused(&mut self, index: usize, paused: bool) {
        let pause = Pause { note: AuditNote::typed("", ""), since: 0, until: None };
        let pauses = paused.then(|| (Scope::new(STEADY, None), pause)).into_iter().collect();
        self.routers[index].core.handle_holds(Arc::new(Holds { pauses, ..Holds::default() }));
        self.routers[index].paused = paused;
    }

    /// Each router reads it when it next polls.
    pub fn store_hold(&mut self, key: &Key, value: Option<String>) {
        let record = Record::new(Some(key.encode().as_bytes()), value.as_ref().map(String::as_bytes), 0);
        Arc::make_mut(&mut self.holds).read(&Fetched { offset: 0, timestamp: Some(self.now), record });
        for index in 0..self.routers.len() {
            let delay = Duration::from_millis(self.rng.u64(20..400));
            self.tell(index, delay, |world, index| {
                world.routers[index].core.handle_holds(world.holds.clone())
            });
        }
    }

    pub fn serve_breaker(&mut self, index: usize, request: Request) {
        match request {
            Request::Publish(note) => self.publish(note),
            Request::Store(scope, opening) => {
                self.shop.states.push((self.now, opening.clone()));
                self.store_hold(&Key::Breaker(scope), opening.as_ref().map(encode));
            }
            Request::ReadOffsets(scope, _) => {
                let offsets = self.shop.offsets();
                self.tell(index, LATENCY, move |world, index| {
                    world.routers[index].core.handle_group_offsets(&scope, offsets)
                });
            }
        }
    }

    fn publish(&mut self, note: Note) {
        if let (Note::Permit(scope, permit), Some(leader)) = (&note, &mut self.held.leader) {
            leader.handle_permit(scope.clone(), *permit);
        }
        self.wake_held_leader();
        for index in 0..self.routers.len() {
            let note = note.clone();
            self.tell(index, LATENCY, move |world, index| {
                let now = world.clock(index).tick;
                world.routers[index].core.handle_note(note, now);
            });
        }
    }

    pub fn append_held(&mut self, record: Record) {
        let offset = self.held.log.last().map_or(0, |last| last.offset + self.rng.i64(1..3));
        self.held.log.push(Fetched { offset, timestamp: Some(self.now), record });
        self.wake_held_leader();
    }

    fn wake_held_leader(&mut self) {
        if self.held.is_used && !std::mem::replace(&mut self.held.awake, true) {
            self.after(ROUND_MS, World::held_round);
        }
    }

    /// The leader is the first router.
    fn held_round(&mut self) {
        let (topic, now) = (self.config.names.held(), self.clock(0).wall);
        let in_force = self.routers[0].core.catalog_and_holds().1.in_force(&self.config, now);
        let conditions =
            Conditions { in_force, retention: None, pause_wait: self.config.table.pause_wait(), now };
        let held = &mut self.held;
        let mut leader =
            held.leader.take().unwrap_or_else(|| HeldLog::new(Index::of(&topic, held.commit.as_ref())));
        let from = |offset| held.log[held.log.partition_point(|it| it.offset < offset)..].iter();
        let new = from(leader.index.indexed).take(self.rng.usize(1..1000));
        let mut leaving: Vec<_> = new.filter_map(|fetched| leader.handle_new(fetched, &conditions)).collect();
        if let Some((queue, offset)) = leader.next_queue(&conditions) {
            for fetched in from(offset).take(self.rng.usize(1..1000)) {
                if !leader.is_ready(queue, &conditions) {
                    break;
                }
                leaving.extend(leader.handle_read(queue, fetched, &conditions));
            }
        }
        assert_eq!(leader.drop_passed_queues(), 0, "held records were counted that the log does not have");
        let (notes, crashes) = (leader.take_notes(), std::mem::take(&mut held.crashes));
        let is_empty = leader.records() == 0 && from(leader.index.indexed).next().is_none();
        if !crashes {
            (held.commit, held.leader) = (Some(leader.index.encode(&topic)), Some(leader));
        }
        held.awake = false;
        if crashes || !is_empty {
            self.wake_held_leader();
        }
        if !crashes || !self.audit.promises.once {
            let source =
                TierPartition { tier: self.config.table.entry, partition: self.rng.usize(..PARTITIONS) };
            leaving.into_iter().for_each(|record| self.append(source, record));
            notes.into_iter().for_each(|note| self.publish(note));
        }
    }
}
