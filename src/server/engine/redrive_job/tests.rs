//! Runners that crash, freeze and lose answers, under a seeded schedule, with clocks that disagree.

use super::*;

const LETTERS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Letter {
    Pending,
    Sending,
    InDoubt,
    Sent,
}

#[derive(Clone, Default)]
struct Runner {
    id: u32,
    skew: i64,
    /// With whether it has been written.
    batch: Option<(Vec<usize>, bool)>,
}

struct World {
    job: Job,
    letters: [Letter; LETTERS],
    writes: [u32; LETTERS],
    now: i64,
}

impl World {
    fn those(&self, state: Letter) -> Vec<usize> {
        (0..LETTERS).filter(|&n| self.letters[n] == state).collect()
    }

    fn doubt(&mut self, mut letters: Vec<usize>, since: Time) {
        letters.retain(|&n| self.letters[n] == Letter::Sending);
        letters.iter().for_each(|&n| self.letters[n] = Letter::InDoubt);
        self.job.handle_doubt(letters.len() as u64, since);
    }

    fn confirm(&mut self, letters: &[usize]) {
        for &n in letters {
            let was = std::mem::replace(&mut self.letters[n], Letter::Sent);
            self.job.handle_sent((was != Letter::Sent).into(), (was == Letter::InDoubt).into());
        }
    }

    fn step(&mut self, runner: &mut Runner, wish: Wish, is_lost: bool) {
        let now = Time(self.now + runner.skew);
        match runner.batch.take() {
            None => {
                if let Some(since) = self.job.expire(now) {
                    self.doubt(self.those(Letter::Sending), since);
                }
                if self.job.turn(runner.id, wish, now) == Turn::Send {
                    assert_eq!(self.those(Letter::Sending), [0; 0], "two batches are on their way");
                    let mut batch = self.those(Letter::Pending);
                    batch.truncate(self.job.batch_size());
                    batch.iter().for_each(|&n| self.letters[n] = Letter::Sending);
                    runner.batch = Some((batch, false));
                }
            }
            Some((batch, false)) if !is_lost => {
                batch.iter().for_each(|&n| self.writes[n] += 1);
                runner.batch = Some((batch, true));
            }
            Some((batch, true)) if !is_lost => self.confirm(&batch),
            Some((batch, _)) => {
                self.doubt(batch, now);
                self.job.stop(Some("no answer".into()));
                self.job.release(runner.id);
            }
        }
    }

    fn search(&mut self) {
        if self.job.search_since().is_some() {
            let mut found = self.those(Letter::InDoubt);
            found.retain(|&n| self.writes[n] > 0);
            self.confirm(&found);
            self.job.handle_searched(Time(self.now));
        }
    }
}

#[test]
fn whatever_befalls_its_runners_a_job_ends_with_true_counts_and_each_letter_sent_once_or_in_doubt() {
    let mut in_doubt = 0;
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let note = AuditNote::typed("", "");
        let job = Job::new(1, note, NonZeroU32::new(30).unwrap(), LETTERS as u64, Time(0));
        let mut world = World { job, letters: [Letter::Pending; LETTERS], writes: [0; LETTERS], now: 0 };
        let new = |random: &mut fastrand::Rng| Runner {
            id: random.u32(..),
            skew: random.i64(-9000..9000),
            batch: None,
        };
        let mut runners = [(); 3].map(|()| new(&mut random));
        for _ in 0..150 {
            world.now += random.i64(0..1500);
            let runner = &mut runners[random.usize(..3)];
            match random.u32(..30) {
                0 => *runner = new(&mut random),
                1 => world.step(runner, Wish::Stop, false),
                2 => world.step(runner, Wish::Leave, false),
                3 => world.step(runner, Wish::Continue, true),
                4..7 => world.job.resume(None),
                7 => world.search(),
                _ => world.step(runner, Wish::Continue, false),
            }
        }
        let mut last = new(&mut random);
        for _ in 0..300 {
            world.now += 1000;
            world.job.resume(None);
            world.step(&mut last, Wish::Continue, false);
            world.search();
        }
        let (job, doubts) = (&world.job, world.those(Letter::InDoubt).len());
        assert!(job.state == JobState::Finished && !job.is_active(), "seed {seed}: {job:?}");
        assert_eq!(
            [job.counts.done, job.counts.in_doubt],
            [(LETTERS - doubts) as u64, doubts as u64],
            "seed {seed}"
        );
        for (letter, writes) in world.letters.into_iter().zip(world.writes) {
            assert_eq!(writes, u32::from(letter == Letter::Sent), "seed {seed}: {letter:?}");
        }
        in_doubt += doubts;
    }
    assert!(in_doubt > 0);
}

#[test]
fn every_stored_job_is_read_and_written_as_it_always_was() {
    let lines = include_str!("../../../../tests/fixtures/formats.txt").lines();
    let jobs = Vec::from_iter(lines.filter_map(|line| line.strip_prefix("job | ")?.split_once(" | ")));
    assert!(!jobs.is_empty());
    for (stored, meaning) in jobs {
        let job: Job = serde_json::from_str(stored).unwrap();
        let said = format!("{}, {} handled", job.state_name(job.started), job.counts.handled());
        assert_eq!((&*said, &*serde_json::to_string(&job).unwrap()), (meaning, stored));
    }
}
