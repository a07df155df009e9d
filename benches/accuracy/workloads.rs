//! What is measured.

use std::time::Duration;

/// Short, so that a run reaches its steady state in seconds. Spring's peer has the same delays.
pub const SHORT_TABLE: &[u64] = &[1000, 2000, 4000, 5000];
const GROUP: (&str, &[u8]) = ("origin_group", b"billing");
const SHIPPED_TABLE: &[u64] = &[5000, 30_000, 120_000, 600_000];
const EIGHTEEN_TIERS: &[u64] = &[
    1000, 1200, 1400, 1600, 1800, 2000, 2250, 2500, 2750, 3000, 3250, 3500, 3750, 4000, 4250, 4500, 4750,
    5000,
];
/// RocketMQ's default for its timers, and the least that it takes.
const USUAL_PRECISION_MS: u32 = 1000;
const FINEST_PRECISION_MS: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Router,
    /// The same producer, straight to the origin.
    Floor,
    PlainLoop,
    BareConsumer,
    LibraryConsumer,
    Subscription,
    ParallelConsumer,
    Spring {
        tuned: bool,
    },
    RocketMq {
        scheduling: Scheduling,
        /// Of its timers.
        precision_ms: u32,
    },
}

/// How RocketMQ is asked for a delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduling {
    /// Its own floor.
    None,
    Levels,
    Timers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Records a second, measured once every delay has had time to come round.
    Steady {
        rate: u32,
    },
    /// The highest steady rate with a p99 under 100 ms.
    Fastest,
    /// All due at the same moment.
    Burst {
        count: usize,
    },
    /// The same, beside a quiet origin, whose lateness is measured.
    Flood {
        count: usize,
        quiet_rate: u32,
    },
    /// All overdue when the subject starts.
    Backlog {
        count: usize,
    },
    /// All waiting in the longest tier.
    Waiting {
        count: usize,
    },
    Idle,
    /// Dead letters that are archived, searched, redriven and traced.
    Archive {
        count: usize,
    },
    /// Live timers, which a second router takes over.
    Timers {
        count: usize,
    },
    /// Timers that are renewed, this many a second, and then left to fire.
    Renewals {
        rate: u32,
    },
    /// All paused, and then resumed.
    Held {
        count: usize,
    },
    /// A pause of six hours, at the scale at which the table's one level is two minutes.
    LongHold {
        count: usize,
        held_topic: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delays {
    /// Failures at every level, in equal parts.
    Mixed,
    /// Scheduled, evenly from nothing to the longest level.
    Arbitrary,
    /// Failures with this `retry_count`.
    Level(usize),
}

/// How a subscription or its peer calls the server.
#[derive(Clone, Copy, Debug)]
pub struct Calls {
    pub concurrency: usize,
    /// How long the server takes to answer.
    pub handler: Duration,
    pub ordered: bool,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub label: String,
    pub subject: Subject,
    pub shape: Shape,
    pub delays: Delays,
    pub table: &'static [u64],
    pub size: usize,
    pub partitions: i32,
    pub exactly_once: bool,
    pub routers: usize,
    /// With three, every topic has three replicas.
    pub brokers: usize,
    pub breaker: bool,
    /// More headers for every record.
    pub headers: &'static [(&'static str, &'static [u8])],
    pub calls: Calls,
    /// For how long a steady or idle run is measured.
    pub measured: Duration,
    pub quick: bool,
    /// Too long to repeat.
    pub once: bool,
}

impl Workload {
    fn new(subject: Subject, shape: Shape) -> Workload {
        Workload {
            label: String::new(),
            subject,
            shape,
            delays: Delays::Mixed,
            table: SHORT_TABLE,
            size: 200,
            partitions: 6,
            exactly_once: false,
            routers: 1,
            brokers: 1,
            breaker: false,
            headers: &[],
            calls: Calls { concurrency: 16, handler: Duration::ZERO, ordered: false },
            measured: Duration::from_secs(5),
            quick: false,
            once: false,
        }
    }

    fn vary(&self, label: &str, change: impl FnOnce(&mut Workload)) -> Workload {
        let mut varied = Workload { label: format!("{} {label}", self.label), quick: false, ..self.clone() };
        change(&mut varied);
        varied
    }

    fn quick(self) -> Workload {
        Workload { quick: true, ..self }
    }

    pub fn name(&self) -> String {
        let subject = match self.subject {
            Subject::Router => "router",
            Subject::Floor => "floor",
            Subject::PlainLoop => "plain-loop",
            Subject::BareConsumer => "bare-consumer",
            Subject::LibraryConsumer => "library-consumer",
            Subject::Subscription => "subscription",
            Subject::ParallelConsumer => "parallel-consumer",
            Subject::Spring { tuned: false } => "spring",
            Subject::Spring { tuned: true } => "spring-tuned",
            Subject::RocketMq { scheduling: Scheduling::None, .. } => "rocketmq-floor",
            Subject::RocketMq { scheduling: Scheduling::Levels, .. } => "rocketmq-levels",
            Subject::RocketMq { precision_ms: FINEST_PRECISION_MS, .. } => "rocketmq-fine-timers",
            Subject::RocketMq { .. } => "rocketmq-timers",
        };
        let shape = match self.shape {
            Shape::Steady { rate } => format!("{rate}/s"),
            Shape::Fastest => "?/s".to_owned(),
            Shape::Burst { count } => format!("burst {count}"),
            Shape::Flood { count, quiet_rate } => format!("flood {count} beside {quiet_rate}"),
            Shape::Backlog { count } => format!("backlog {count}"),
            Shape::Waiting { count } => format!("waiting {count}"),
            Shape::Idle => "idle".to_owned(),
            Shape::Archive { count } => format!("archive {count}"),
            Shape::Timers { count } => format!("timers {count}"),
            Shape::Renewals { rate } => format!("renewals {rate}"),
            Shape::Held { count } => format!("held {count}"),
            Shape::LongHold { held_topic: true, .. } => "long hold".to_owned(),
            Shape::LongHold { .. } => "long hold without the held topic".to_owned(),
        };
        format!("{subject} {shape}{}", self.label)
    }

    /// The next failure's level, counted from 0.
    pub fn level(&self, rng: &mut fastrand::Rng) -> usize {
        if let Delays::Level(level) = self.delays { level } else { rng.usize(..self.table.len()) }
    }

    /// The header that asks the router for the next record's delay, and that delay in milliseconds.
    pub fn delay(&self, rng: &mut fastrand::Rng) -> (&'static str, String, i64) {
        if self.delays == Delays::Arbitrary {
            let delay = rng.u64(..=self.table[self.table.len() - 1]);
            return ("deliver_after", format!("{delay}ms"), delay as i64);
        }
        let level = self.level(rng);
        ("retry_count", level.to_string(), self.table[level] as i64)
    }

    /// The longest that a record of this workload waits.
    pub fn longest_delay(&self) -> Duration {
        Duration::from_millis(match (self.subject, self.delays) {
            // Enough for its connections to open, unless the broker has many partitions to make.
            (Subject::Floor | Subject::Subscription, _) if self.partitions < 100 => 1000,
            (Subject::RocketMq { scheduling: Scheduling::None, .. }, _) => 1000,
            (_, Delays::Level(index)) => self.table[index],
            _ => self.table[self.table.len() - 1],
        })
    }
}

fn steady(subject: Subject, rate: u32) -> Workload {
    Workload::new(subject, Shape::Steady { rate })
}

fn waiting(count: usize) -> Workload {
    Workload {
        table: SHIPPED_TABLE,
        delays: Delays::Level(3),
        ..Workload::new(Subject::Router, Shape::Waiting { count })
    }
}

fn burst(subject: Subject, count: usize) -> Workload {
    Workload { table: &[30_000], ..Workload::new(subject, Shape::Burst { count }) }
}

fn flood(count: usize, quiet_rate: u32, table: &'static [u64]) -> Workload {
    Workload { table, ..Workload::new(Subject::Router, Shape::Flood { count, quiet_rate }) }
}

fn rocketmq(scheduling: Scheduling, precision_ms: u32, rate: u32) -> Workload {
    steady(Subject::RocketMq { scheduling, precision_ms }, rate)
}

fn backlog(subject: Subject, count: usize) -> Workload {
    Workload { delays: Delays::Level(0), ..Workload::new(subject, Shape::Backlog { count }) }
}

fn archive(count: usize) -> Workload {
    Workload::new(Subject::Router, Shape::Archive { count })
}

fn timers(count: usize) -> Workload {
    Workload { table: SHIPPED_TABLE, routers: 2, ..Workload::new(Subject::Router, Shape::Timers { count }) }
}

fn renewals(rate: u32, seconds: u64) -> Workload {
    Workload {
        measured: Duration::from_secs(seconds),
        ..Workload::new(Subject::Router, Shape::Renewals { rate })
    }
}

fn held(count: usize) -> Workload {
    Workload { table: SHIPPED_TABLE, ..Workload::new(Subject::Router, Shape::Held { count }) }
}

fn long_hold(count: usize, held_topic: bool, seconds: u64) -> Workload {
    let workload = Workload::new(Subject::Router, Shape::LongHold { count, held_topic });
    Workload { table: &[1000], size: 1000, measured: Duration::from_secs(seconds), once: true, ..workload }
}

fn idle(seconds: u64) -> Workload {
    Workload {
        table: SHIPPED_TABLE,
        measured: Duration::from_secs(seconds),
        ..Workload::new(Subject::Router, Shape::Idle)
    }
}

/// A broker that is still being compiled raises the floor, which would flatter the router.
pub fn warm_up(subject: Subject, quick: bool) -> Workload {
    Workload { measured: Duration::from_secs(if quick { 5 } else { 45 }), ..steady(subject, 10_000) }
}

/// For a cluster, with and without transactions. Three brokers on two cores leave the compiler no time at a high rate.
pub fn warm_ups(brokers: usize, quick: bool) -> [Workload; 2] {
    let mut plain = warm_up(Subject::Router, quick);
    if brokers > 1 {
        (plain.shape, plain.measured) = (Shape::Steady { rate: 1000 }, 3 * plain.measured);
    }
    [plain.clone(), Workload { exactly_once: true, measured: plain.measured / 2, ..plain }]
}

pub fn all() -> Vec<Workload> {
    use Subject::*;
    let (modest, busy) = (steady(Router, 1000), steady(Router, 10_000));
    let large = |workload: &Workload| workload.vary("10 kB", |w| w.size = 10_000);
    let wide = |workload: &Workload| workload.vary("200 partitions", |w| w.partitions = 200);
    let once = |workload: &Workload| workload.vary("exactly-once", |w| w.exactly_once = true);
    let first = busy.vary("first failures", |w| (w.delays, w.headers) = (Delays::Level(0), &[GROUP]));
    // Each router has the same load, on as many partitions.
    let side_by_side = |routers: usize| {
        let label = format!("{routers} of 4 routers");
        steady(Router, 2500 * routers as u32)
            .vary(&label, |w| (w.routers, w.partitions) = (routers, 6 * routers as i32))
    };
    let flooded = flood(300_000, 200, &SHIPPED_TABLE[..2]);
    let mut all = vec![
        steady(Floor, 100),
        steady(Router, 100),
        steady(Floor, 1000).quick(),
        modest.clone().quick(),
        steady(Floor, 10_000).quick(),
        busy.clone().quick(),
        busy.vary("arbitrary", |w| w.delays = Delays::Arbitrary),
        once(&modest),
        once(&busy),
        large(&steady(Floor, 1000)),
        large(&modest),
        wide(&steady(Floor, 1000)),
        wide(&modest),
        modest.vary("18 tiers", |w| w.table = EIGHTEEN_TIERS),
        first.clone(),
        first.vary("breaker", |w| w.breaker = true),
        first.vary("mistakes", |w| w.headers = &[GROUP, ("deliver_afer", b"1s")]),
        side_by_side(1),
        side_by_side(2),
        side_by_side(4),
        Workload::new(Router, Shape::Fastest).vary("highest", |_| ()),
        burst(Router, 500_000),
        flooded.clone(),
        flooded.vary("arbitrary", |w| w.delays = Delays::Arbitrary),
        once(&flooded),
        flood(300_000, 2000, flooded.table),
        backlog(PlainLoop, 1_000_000).quick(),
        backlog(Router, 1_000_000).quick(),
        once(&backlog(Router, 1_000_000)),
        backlog(BareConsumer, 3_000_000),
        backlog(LibraryConsumer, 3_000_000),
        waiting(1_000_000),
        wide(&waiting(1_000_000)),
        Workload { once: true, ..waiting(10_000_000) },
        idle(10),
        held(100_000),
        held(1_000_000),
        long_hold(2000, true, 183),
        long_hold(2000, false, 183),
        archive(100_000),
        archive(1_000_000),
        timers(1_000_000),
        timers(1_000_000).vary("4 kB", |w| (w.size, w.once) = (4000, true)),
        renewals(10_000, 30),
        once(&renewals(10_000, 30)),
        modest.vary("2m tier", |w| (w.table, w.delays, w.once) = (SHIPPED_TABLE, Delays::Level(2), true)),
    ];
    all.extend([steady(Subscription, 1000), steady(Subscription, 10_000)]);
    for subject in [Subscription, ParallelConsumer] {
        let quick = backlog(subject, 300_000);
        let wide = quick.vary("concurrency 200", |w| w.calls.concurrency = 200);
        let slow = backlog(subject, 60_000).vary("50 ms handler", |w| {
            (w.partitions, w.calls.concurrency, w.calls.handler) = (1, 200, Duration::from_millis(50))
        });
        let ordered = |workload: &Workload| workload.vary("ordered", |w| w.calls.ordered = true);
        all.extend([quick, wide.clone(), ordered(&wide), slow.clone(), ordered(&slow)]);
    }
    for tuned in [false, true] {
        let subject = Spring { tuned };
        all.extend([steady(subject, 100), Workload { quick: tuned, ..steady(subject, 1000) }]);
        all.extend([burst(subject, 500_000), steady(subject, 10_000)]);
    }
    let usual = [Scheduling::None, Scheduling::Levels, Scheduling::Timers].map(|it| (it, USUAL_PRECISION_MS));
    for (scheduling, precision_ms) in usual.into_iter().chain([(Scheduling::Timers, FINEST_PRECISION_MS)]) {
        all.extend([100, 1000, 10_000].map(|rate| rocketmq(scheduling, precision_ms, rate)));
    }
    let replicated = [steady(Floor, 100), steady(Router, 100), steady(Floor, 1000), once(&modest), modest];
    let drains = [backlog(PlainLoop, 1_000_000), backlog(Router, 1_000_000)];
    all.extend(replicated.iter().chain(&drains).map(|it| it.vary("3 brokers", |w| w.brokers = 3)));
    all
}

pub fn smoke() -> Vec<Workload> {
    use Subject::*;
    let brief = |subject| Workload {
        measured: Duration::from_secs(1),
        delays: Delays::Level(1),
        ..steady(subject, 100)
    };
    let others = [
        burst(Router, 1000),
        Workload { measured: Duration::from_secs(1), ..flood(1000, 200, &SHORT_TABLE[..2]) },
        backlog(PlainLoop, 1000),
        backlog(Router, 1000),
        waiting(1000),
        idle(2),
        held(2000),
        long_hold(100, true, 2),
        archive(1000),
        timers(1000),
        renewals(100, 1),
        backlog(BareConsumer, 1000),
        backlog(LibraryConsumer, 1000),
        brief(Subscription),
        backlog(Subscription, 1000).vary("ordered", |w| w.calls.ordered = true),
        backlog(ParallelConsumer, 1000),
    ];
    let peers = [
        Spring { tuned: true },
        RocketMq { scheduling: Scheduling::Levels, precision_ms: USUAL_PRECISION_MS },
    ];
    [Floor, Router].map(brief).into_iter().chain(others).chain(peers.map(brief)).collect()
}
