//! A quiet origin's records, while a great many of another's fall due at one instant.

use std::sync::Arc;

use testkit::{Audit, Due, Observer, Sender, at_rate, now_ms};

use crate::cluster::{await_count, await_size};
use crate::router::Run;
use crate::sample::{Sample, cpu_seconds};

impl Run<'_> {
    /// The flood is written as fast as the broker takes it, 3 s over the longest delay before it is due. So it waits in
    /// the tiers ahead of the quiet origin's records. Its topic is read afterwards.
    pub fn flood(mut self, count: usize, quiet_rate: u32) -> Sample {
        let (workload, kafka) = (self.workload, &self.cluster.kafka);
        let (quiet, audit) =
            (self.topics.create("-orders-quiet", workload.partitions), Arc::<Audit>::default());
        let sender = Sender::new(kafka, audit.clone(), workload.size);
        let _quiet_observer = Observer::start(kafka, &[&quiet], audit.clone(), workload.size, |_, _| true);
        let routers = self.start();
        let (cpu, due_ms) =
            (cpu_seconds(&routers), now_ms() + workload.longest_delay().as_millis() as i64 + 3000);
        let end_us = due_ms * 1000 + workload.measured.as_micros() as i64;
        let (mut rng, mut sent) = (fastrand::Rng::with_seed(0), 0);
        std::thread::scope(|scope| {
            scope.spawn(|| self.schedule(count, due_ms));
            at_rate(quiet_rate.into(), |_, planned_us| {
                // Those that would be due after the end are left out.
                let (name, value, delay) = workload.delay(&mut rng);
                if planned_us + delay * 1000 < end_us {
                    let headers = [("origin_topic", quiet.as_bytes()), (name, value.as_bytes())];
                    sender.send(&self.tiers[0], sent, Due::AfterMs(delay), &headers);
                    sent += 1;
                }
                planned_us < end_us
            });
        });
        sender.flush();
        await_count(sent, || audit.arrivals());
        await_size(kafka, std::slice::from_ref(&self.origin), count);
        let _observer = self.observe();
        await_count(count, || self.audit.arrivals());

        let mut sample = Sample::audit(&audit);
        for (fault, records) in Sample::audit(&self.audit).figures {
            *sample.figures.entry(fault).or_default() += records;
        }
        sample.add_lateness(&audit, &(0..i64::MAX));
        sample.set("worst_ms", sample.figures["max_ms"]);
        let drain_ms = self.audit.stamped_span_ms().max(1000);
        sample.add_lateness(&audit, &(due_ms * 1000..(due_ms + drain_ms) * 1000));
        sample.add_drain_rate(&self.audit);
        sample.add_cost(&routers, cpu, count);
        sample
    }
}
