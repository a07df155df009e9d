//! Opening the archive, and reading it in pages of bounded size.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, ensure};
use serde::Serialize;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::db::{Db, Sql};
use super::{Filter, Letter, Sought};
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::config::Config;

/// What is read or written at once: this many letters, or as many as pass this size.
pub(super) const BATCH: usize = 1000;
pub(super) const BATCH_BYTES: usize = 2 << 20;
/// Combinations of exception, origin and cause beyond these are only counted.
const MAX_GROUPS: usize = 10_000;

pub struct Archive {
    pub(super) db: Db,
}

#[derive(Clone, Copy)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

#[derive(Default, Serialize)]
pub struct Stats {
    pub total: u64,
    /// The most frequent first.
    pub exceptions: Vec<ExceptionStats>,
}

#[derive(Serialize)]
pub struct ExceptionStats {
    pub exception: String,
    pub count: u64,
    pub origins: Vec<String>,
    pub causes: Vec<String>,
    pub first: Time,
    pub last: Time,
}

/// A place in the letters that some conditions select.
pub struct Cursor {
    conditions: Sql,
    order: Order,
    left: usize,
    last: Option<i64>,
    /// The ids and sizes of the letters that come next.
    ahead: VecDeque<(i64, usize)>,
}

impl Cursor {
    fn new(conditions: Sql, order: Order, limit: usize) -> Cursor {
        Cursor { conditions, order, left: limit, last: None, ahead: VecDeque::new() }
    }
}

impl Filter {
    pub fn cursor(&self, order: Order, limit: usize) -> Cursor {
        Cursor::new(self.conditions(), order, limit)
    }
}

impl Archive {
    pub fn open(config: &Config) -> anyhow::Result<Archive> {
        let database = &config.archive.database;
        let open = || {
            let mut db = Db::open(database)?;
            let prefix = config.names.prefix.as_str();
            let owner = || Sql::new("SELECT prefix FROM archive");
            let mut found = db.rows(owner())?;
            if found.is_empty() {
                // It fails also if another process has just done the same.
                let made = db.run(Sql::new("INSERT INTO archive VALUES (1, ?, 1)").bind(prefix));
                found = db.rows(owner())?;
                made.or_else(|error| if found.is_empty() { Err(error) } else { Ok(()) })?;
            }
            let owner = text(found.first().context("its table `archive` is empty")?, 0)?;
            ensure!(
                owner == prefix,
                "it belongs to the prefix {owner}; give each prefix an archive of its own"
            );
            Ok(Archive { db })
        };
        open().with_context(|| format!("cannot open the archive, {database}"))
    }

    pub fn letter(&mut self, id: i64) -> anyhow::Result<Letter> {
        self.load(&[id])?.pop().with_context(|| format!("the archive has no dead letter {id}"))
    }

    /// The next letters, or `None` at the end.
    pub fn next(&mut self, cursor: &mut Cursor) -> anyhow::Result<Option<Vec<Letter>>> {
        if cursor.ahead.is_empty() && cursor.left > 0 {
            let (beyond, start, order) = match cursor.order {
                Order::OldestFirst => (" WHERE id > ?", 0, " ORDER BY id LIMIT ?"),
                Order::NewestFirst => (" WHERE id < ?", i64::MAX, " ORDER BY id DESC LIMIT ?"),
            };
            let wanted = cursor.left.min(BATCH);
            let sql =
                Sql::new("SELECT id, size FROM dead_letters").then(beyond).bind(cursor.last.unwrap_or(start));
            for row in self.db.rows(sql.append(&cursor.conditions).then(order).bind(wanted as i64))? {
                cursor.ahead.push_back((row.try_get(0)?, row.try_get::<i64, _>(1)? as usize));
            }
            cursor.left = if cursor.ahead.len() < wanted { 0 } else { cursor.left - wanted };
        }
        let (mut ids, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some((id, size)) = cursor.ahead.pop_front()
        {
            ids.push(id);
            bytes += size;
        }
        let Some(&last) = ids.last() else { return Ok(None) };
        cursor.last = Some(last);
        let mut letters = self.load(&ids)?;
        if let Order::NewestFirst = cursor.order {
            letters.reverse();
        }
        Ok(Some(letters))
    }

    /// What `view` makes of the newest letters, and the id of the last one if more follow.
    pub fn page<T>(
        &mut self,
        filter: &Filter,
        limit: usize,
        view: impl Fn(&Letter) -> T,
    ) -> anyhow::Result<(Vec<T>, Option<i64>)> {
        let (mut cursor, mut page) = (filter.cursor(Order::NewestFirst, limit + 1), Vec::new());
        while let Some(letters) = self.next(&mut cursor)? {
            page.extend(letters.iter().map(|letter| (letter.id, view(letter))));
        }
        let more = page.len() > limit;
        page.truncate(limit);
        let last = page.last().filter(|_| more).map(|&(id, _)| id);
        Ok((page.into_iter().map(|(_, view)| view).collect(), last))
    }

    /// Shows `found` the letters that match, newest first, for as long as it asks for more.
    pub fn find(&mut self, sought: &Sought, mut found: impl FnMut(&Letter) -> bool) -> anyhow::Result<()> {
        let mut cursor = Cursor::new(sought.conditions(), Order::NewestFirst, usize::MAX);
        while let Some(letters) = self.next(&mut cursor)?
            && letters.iter().filter(|letter| sought.matches(&letter.record)).all(&mut found)
        {}
        Ok(())
    }

    pub fn stats(&mut self, filter: &Filter) -> anyhow::Result<Stats> {
        let from = Sql::new(" FROM dead_letters WHERE id > 0").append(&filter.conditions());
        let groups = Sql::new("SELECT exception, origin, cause, COUNT(*), MIN(died_at), MAX(died_at)")
            .append(&from)
            .then(" GROUP BY exception, origin, cause ORDER BY 4 DESC, 2, 3 LIMIT ?");
        let groups = self.db.rows(groups.bind(MAX_GROUPS as i64))?;
        let mut lines = BTreeMap::new();
        for row in &groups {
            let (exception, first, last) = (text(row, 0)?, Time(row.try_get(4)?), Time(row.try_get(5)?));
            let (origins, causes) = Default::default();
            let line = lines.entry(exception.clone());
            let line = line.or_insert(ExceptionStats { exception, count: 0, origins, causes, first, last });
            line.count += row.try_get::<i64, _>(3)? as u64;
            (line.first, line.last) = (line.first.min(first), line.last.max(last));
            for (all, one) in [(&mut line.origins, text(row, 1)?), (&mut line.causes, text(row, 2)?)] {
                if !one.is_empty() && !all.contains(&one) {
                    all.push(one);
                }
            }
        }
        let mut exceptions: Vec<_> = lines.into_values().collect();
        exceptions.sort_by_key(|line| std::cmp::Reverse(line.count));
        let total = match groups.len() {
            MAX_GROUPS => {
                self.db.rows(Sql::new("SELECT COUNT(*)").append(&from))?[0].try_get::<i64, _>(0)? as u64
            }
            _ => exceptions.iter().map(|line| line.count).sum(),
        };
        Ok(Stats { total, exceptions })
    }

    /// In the order of their ids. One that has just been cleared is left out.
    fn load(&mut self, ids: &[i64]) -> anyhow::Result<Vec<Letter>> {
        let mut letters = BTreeMap::new();
        let sql = Sql::new(
            "SELECT id, topic, log_partition, log_offset, died_at, record \
             FROM dead_letters JOIN records USING (id) WHERE id IN ",
        );
        for row in self.db.rows(sql.list(ids.iter().copied()))? {
            let id = row.try_get(0)?;
            let letter = Letter {
                id,
                topic: text(&row, 1)?,
                partition: row.try_get(2)?,
                offset: row.try_get(3)?,
                time: Time(row.try_get(4)?),
                record: Record::from_bytes(row.try_get(5)?)
                    .with_context(|| format!("dead letter {id} is damaged in the archive"))?,
                history: Vec::new(),
            };
            letters.insert(id, letter);
        }
        let sql = Sql::new("SELECT id, event FROM history WHERE id IN ").list(ids.iter().copied());
        for row in self.db.rows(sql.then(" ORDER BY id, step"))? {
            if let Some(letter) = letters.get_mut(&row.try_get(0)?) {
                letter.history.push(serde_json::from_slice(&row.try_get::<Vec<u8>, _>(1)?)?);
            }
        }
        Ok(letters.into_values().collect())
    }
}

impl Db {
    pub(super) fn next_id(&mut self) -> anyhow::Result<i64> {
        let rows = self.rows(Sql::new("SELECT next_id FROM archive"))?;
        Ok(rows.first().context("the table `archive` is empty")?.try_get(0)?)
    }
}

pub(super) fn text(row: &AnyRow, column: usize) -> anyhow::Result<String> {
    Ok(String::from_utf8_lossy(&row.try_get::<Vec<u8>, _>(column)?).into_owned())
}
