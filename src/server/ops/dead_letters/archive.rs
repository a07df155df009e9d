//! Opening the archive, and reading it in pages of bounded size.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use sea_query::Order::{Asc, Desc};
use sea_query::{Condition, ExprTrait};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;
use utoipa::ToSchema;

use super::connection::{MAX_CONNECTIONS, Pool};
use super::db::{BATCH, BATCH_BYTES, Db, col, select, text};
use super::letter::{Erased, Event, Reveal, State};
use super::{DeadLetter, Filter, schema};
use crate::kafka::lock;
use crate::protocol::record::Record;
use crate::protocol::time::Time;
use crate::server::engine::config::{Config, Database};
use crate::server::ops::readable;
use crate::server::ops::schemas::Schemas;
use crate::server::ops::view::View;

/// Combinations of exception, origin and cause beyond these are only counted.
const MAX_GROUPS: usize = 10_000;

pub struct Archive {
    pub(super) db: Db,
    pub schemas: Arc<Schemas>,
    /// Letters and redrives beyond it are neither found nor changed.
    pub view: View,
    /// Why the last filter by key may have missed letters.
    pub uncompared: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Order {
    /// By id.
    OldestFirst,
    /// By the time of death.
    NewestFirst,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Stats {
    pub total: u64,
    /// The most frequent first.
    pub exceptions: Vec<ExceptionStats>,
}

#[derive(Serialize, ToSchema)]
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
    conditions: Condition,
    order: Order,
    left: usize,
    /// The time of death and the id of the last letter in `ahead`.
    last: Option<(i64, i64)>,
    /// The ids and sizes of the letters that come next.
    ahead: VecDeque<(i64, usize)>,
}

impl Cursor {
    pub(super) fn new(conditions: Condition, order: Order, limit: usize) -> Cursor {
        Cursor { conditions, order, left: limit, last: None, ahead: VecDeque::new() }
    }
}

/// For a process that uses the archive again and again. It connects and migrates when it is first
/// used, and again after a failure to connect or a change of the database.
#[derive(Default)]
pub struct ArchivePool(Mutex<Option<(Database, Pool)>>);

impl ArchivePool {
    pub const SIZE: usize = MAX_CONNECTIONS as usize;

    pub fn take(&self, config: &Config) -> anyhow::Result<Archive> {
        let database = &config.archive.database;
        let known = lock(&self.0).clone().filter(|(known, _)| known == database);
        let connected = Archive::connect(known.map(|(_, pool)| pool), config);
        *lock(&self.0) = connected.as_ref().ok().map(|(pool, _)| (database.clone(), pool.clone()));
        let (_, mut archive) = connected?;
        archive.db.reusable = true;
        Ok(archive)
    }
}

impl Archive {
    /// For a command. Dropping it closes its connection.
    pub fn open(config: &Config) -> anyhow::Result<Archive> {
        Ok(Archive::connect(None, config)?.1)
    }

    fn connect(pool: Option<Pool>, config: &Config) -> anyhow::Result<(Pool, Archive)> {
        let (database, prefix) = (&config.archive.database, config.names.prefix.as_str());
        let connect = || {
            let open = || {
                Pool::open(database).and_then(|pool| schema::migrate(&pool, database, prefix).map(|()| pool))
            };
            let pool = pool.map_or_else(open, Ok)?;
            let mut db = Db::take(&pool)?;
            schema::check(&mut db, prefix)?;
            anyhow::Ok((
                pool,
                Archive {
                    db,
                    schemas: readable::schemas(config).into(),
                    view: View::of_command(config),
                    uncompared: None,
                },
            ))
        };
        connect().with_context(|| format!("cannot open the archive, {database}"))
    }

    pub fn letter(&mut self, id: i64) -> anyhow::Result<DeadLetter> {
        let letter =
            self.db.load(&[id])?.pop().with_context(|| format!("the archive has no dead letter {id}"))?;
        self.view.require(&letter.origin(), &format!("dead letter {id}"))?;
        Ok(letter)
    }

    pub fn cursor(&mut self, filter: &Filter, order: Order, limit: usize) -> anyhow::Result<Cursor> {
        Ok(Cursor::new(self.conditions(filter)?, order, limit))
    }

    /// The next letters, or `None` at the end.
    pub fn next(&mut self, cursor: &mut Cursor) -> anyhow::Result<Option<Vec<DeadLetter>>> {
        if cursor.ahead.is_empty() && cursor.left > 0 {
            let (wanted, mut query) =
                (cursor.left.min(BATCH), select("dead_letters", ["id", "size", "died_at"]));
            let beyond = cursor.last.map(|(died, id)| match cursor.order {
                Order::OldestFirst => col("id").gt(id),
                Order::NewestFirst => {
                    col("died_at").lte(died).and(col("died_at").lt(died).or(col("id").lt(id)))
                }
            });
            match cursor.order {
                Order::OldestFirst => query.order_by("id", Asc),
                Order::NewestFirst => query.order_by("died_at", Desc).order_by("id", Desc),
            };
            query.and_where_option(beyond).cond_where(cursor.conditions.clone());
            for row in self.db.rows(query.limit(wanted as u64))? {
                cursor.ahead.push_back((row.try_get(0)?, row.try_get::<i64, _>(1)? as usize));
                cursor.last = Some((row.try_get(2)?, row.try_get(0)?));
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
        (!ids.is_empty()).then(|| self.db.load(&ids)).transpose()
    }

    /// What `view` makes of the newest letters, and the id of the last one if more follow.
    pub fn page<T>(
        &mut self,
        filter: &Filter,
        limit: usize,
        view: impl Fn(&DeadLetter) -> T,
    ) -> anyhow::Result<(Vec<T>, Option<i64>)> {
        let (mut cursor, mut page) = (self.cursor(filter, Order::NewestFirst, limit + 1)?, Vec::new());
        while let Some(letters) = self.next(&mut cursor)? {
            page.extend(letters.iter().map(|letter| (letter.id, view(letter))));
        }
        let more = page.len() > limit;
        page.truncate(limit);
        let last = page.last().filter(|_| more).map(|&(id, _)| id);
        Ok((page.into_iter().map(|(_, view)| view).collect(), last))
    }

    pub fn stats(&mut self, filter: &Filter) -> anyhow::Result<Stats> {
        let (group, count) = (["exception", "origin", "cause"], || col("id").count());
        let conditions = self.conditions(filter)?;
        let mut groups = select("dead_letters", group);
        groups.exprs([count(), col("died_at").min(), col("died_at").max()]).cond_where(conditions.clone());
        groups.group_by_columns(group).order_by_expr(count(), Desc).order_by("origin", Asc);
        let groups = self.db.rows(groups.order_by("cause", Asc).limit(MAX_GROUPS as u64))?;
        let all = select("dead_letters", []).expr(count()).cond_where(conditions).take();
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
            MAX_GROUPS => self.db.numbers(&all)?[0] as u64,
            _ => exceptions.iter().map(|line| line.count).sum(),
        };
        Ok(Stats { total, exceptions })
    }
}

impl Db {
    /// In the order given. One that has just been cleared is left out.
    pub(super) fn load(&mut self, ids: &[i64]) -> anyhow::Result<Vec<DeadLetter>> {
        let (mut records, mut histories, mut letters) =
            (self.records(ids)?, self.histories(ids)?, BTreeMap::new());
        let mut reveals = self.reveals(ids)?;
        let mut query = select(
            "dead_letters",
            ["id", "topic", "log_partition", "log_offset", "died_at", "state", "digest", "origin"],
        );
        for row in self.rows(query.and_where(col("id").is_in(ids.iter().copied())))? {
            let id = row.try_get(0)?;
            let Some(record) = records.remove(&id) else { continue };
            let erased = Erased { digest: row.try_get::<i64, _>(6)? as u32, origin: text(&row, 7)? };
            let letter = DeadLetter {
                id,
                topic: text(&row, 1)?,
                partition: row.try_get(2)?,
                offset: row.try_get(3)?,
                time: Time(row.try_get(4)?),
                record: record.with_context(|| format!("dead letter {id} is damaged in the archive"))?,
                history: histories.remove(&id).unwrap_or_default(),
                reveals: reveals.remove(&id).unwrap_or_default(),
                erased: (row.try_get::<i64, _>(5)? == State::Erased as i64).then_some(erased),
            };
            letters.insert(id, letter);
        }
        Ok(ids.iter().filter_map(|id| letters.remove(id)).collect())
    }

    /// `None` for one that is damaged.
    pub(super) fn records(&mut self, ids: &[i64]) -> anyhow::Result<BTreeMap<i64, Option<Record>>> {
        let rows =
            self.rows(select("records", ["id", "record"]).and_where(col("id").is_in(ids.iter().copied())))?;
        rows.iter().map(|row| Ok((row.try_get(0)?, Record::from_bytes(row.try_get(1)?)))).collect()
    }

    pub(super) fn histories(&mut self, ids: &[i64]) -> anyhow::Result<BTreeMap<i64, Vec<Event>>> {
        self.lists("history", "event", ids)
    }

    pub(super) fn reveals(&mut self, ids: &[i64]) -> anyhow::Result<BTreeMap<i64, Vec<Reveal>>> {
        self.lists("retry_reveals", "reveal", ids)
    }

    /// From a table that has JSON for each step of each letter.
    fn lists<T: DeserializeOwned>(
        &mut self,
        table: &'static str,
        column: &'static str,
        ids: &[i64],
    ) -> anyhow::Result<BTreeMap<i64, Vec<T>>> {
        let (mut lists, mut query) = (BTreeMap::<_, Vec<_>>::new(), select(table, ["id", column]));
        for row in self.rows(query.and_where(col("id").is_in(ids.iter().copied())).order_by("step", Asc))? {
            let item = serde_json::from_slice(&row.try_get::<Vec<u8>, _>(1)?)?;
            lists.entry(row.try_get(0)?).or_default().push(item);
        }
        Ok(lists)
    }

    pub(super) fn next_id(&mut self) -> anyhow::Result<i64> {
        self.numbers(&select("archive", ["next_id"]))?.pop().context("the table `archive` is empty")
    }
}
