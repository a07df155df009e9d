//! Erasing letters. What stays is each one's place in Kafka, its origin, and who did what and when.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use sea_query::{ExprTrait, Query};
use sqlx::Row;

use super::connection::Dialect;
use super::db::{BATCH, Db, col, select};
use super::letter::{ERASED, Event, SENDING, State};
use super::selection::Status;
use super::{Action, Archive, Filter, Order};
use crate::kafka::clock;
use crate::protocol::audit_note::AuditNote;
use crate::protocol::record::Record;
use crate::protocol::redrive::RedriveMark;
use crate::protocol::time::Time;
use crate::server::engine::redrive_job::Counts;

const MAX_NAMED: usize = 20;
const BEING_SENT: &str = "a redrive is sending it at this moment; run this again";

impl Archive {
    /// Erases the selected letters, whatever has become of them since the preview.
    pub fn erase(
        &mut self,
        filter: &mut Filter,
        note: &AuditNote,
        report: impl FnMut(&Counts) -> bool,
    ) -> anyhow::Result<(Counts, bool)> {
        note.check()?;
        self.work_through(filter, report, |db, selection, counts| {
            let next =
                Vec::from_iter(db.selected(selection, Status::Pending, None, BATCH)?.iter().map(|it| it.0));
            let mut query = select("dead_letters", ["id", "state"]);
            query
                .and_where(col("id").is_in(next.iter().copied()))
                .and_where(col("state").ne(State::Erased as i64));
            let (found, mut ids) = (db.rows(&query)?, Vec::new());
            for row in &found {
                match row.try_get(1)? {
                    SENDING => counts.leave_open(row.try_get(0)?, BEING_SENT.to_owned()),
                    _ => ids.push(row.try_get(0)?),
                }
            }
            db.erase(&ids, &Event::new(Action::Erase, note.clone(), clock::wall()))?;
            counts.skipped += (next.len() - found.len()) as u64;
            counts.done += ids.len() as u64;
            db.unselect(selection, Status::Pending, next.into_iter())
        })
    }

    /// The first few letters that the filter leaves, though each is the same record as one that it takes.
    pub fn same_records(&mut self, filter: &Filter) -> anyhow::Result<Vec<(i64, i64)>> {
        let filter = filter.selected();
        let (mut cursor, mut pairs) = (self.cursor(&filter, Order::OldestFirst, usize::MAX)?, Vec::new());
        while pairs.len() < MAX_NAMED
            && let Some(letters) = self.next(&mut cursor)?
        {
            for letter in
                letters.iter().filter(|it| !it.history.is_empty() || RedriveMark::of(&it.record).is_some())
            {
                let links = self.links(letter)?;
                for other in links.redriven_from.into_iter().chain(links.died_again_as) {
                    let is_taken = self.stats(&Filter { id: Some(other), ..filter.clone() })?.total > 0;
                    pairs.extend(
                        (!is_taken && self.letter(other)?.erased.is_none()).then_some((other, letter.id)),
                    );
                }
            }
        }
        pairs.truncate(MAX_NAMED);
        Ok(pairs)
    }

    /// The topics that have the filter's letters.
    pub fn topics(&mut self, filter: &Filter) -> anyhow::Result<BTreeSet<String>> {
        let conditions = self.conditions(&filter.selected())?;
        self.distinct("topic", conditions).map(BTreeSet::from_iter)
    }

    /// Rewrites an SQLite file, which otherwise keeps deleted bytes in its free space and its log.
    /// Returns false for a database server, which frees them in its own time.
    pub fn overwrite_deleted(&mut self) -> anyhow::Result<bool> {
        if self.db.dialect() != Dialect::Sqlite {
            return Ok(false);
        }
        let mut rewrite = || {
            self.db.run("VACUUM")?;
            let is_busy = self.db.run("PRAGMA wal_checkpoint(TRUNCATE)")?[0].try_get::<i64, _>(0)? != 0;
            ensure!(!is_busy, "another process is reading it");
            Ok(true)
        };
        rewrite().context(
            "the file was not rewritten, so its free space may still have erased bytes; run this again",
        )
    }
}

impl Db {
    /// None of the letters may be on its way. It needs the write lock.
    pub(super) fn erase(&mut self, ids: &[i64], erasure: &Event) -> anyhow::Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let (mut histories, mut reveals) = (self.histories(ids)?, self.reveals(ids)?);
        let redrives = BTreeSet::from_iter(histories.values().flatten().filter_map(|event| event.redrive));
        self.erase_in_jobs(ids, &redrives)?;
        for event in histories.values_mut().flatten() {
            (event.sent, event.note.reason) = (None, String::new());
        }
        ids.iter().for_each(|&id| histories.entry(id).or_default().push(erasure.clone()));

        let these = || col("id").is_in(ids.iter().copied());
        self.delete("history", these())?;
        self.delete("retry_reveals", these())?;
        let steps = histories
            .iter()
            .flat_map(|(&id, all)| all.iter().enumerate().map(move |(step, it)| (id, step, it)));
        self.add_events(&Vec::from_iter(steps))?;
        reveals.values_mut().flatten().for_each(|reveal| reveal.note.reason.clear());
        let reveals = reveals.iter().flat_map(|(&id, all)| all.iter().map(move |it| (id, it)));
        self.add_reveals(&Vec::from_iter(reveals))?;

        let empty = Record::new(None, None, 0);
        self.rows(Query::update().table("records").value("record", empty.as_bytes()).and_where(these()))?;
        let mut update = Query::update();
        update.table("dead_letters").value("size", empty.as_bytes().len() as i64).value("exception", ERASED);
        for column in ["origin_group", "cause", "business_id", "record_key", "lowercase_reason"] {
            update.value(column, "");
        }
        self.rows(update.and_where(these()))?;
        self.set_state(these(), State::Erased as i64, Time(0))
    }
}
