//! Statements and transactions, alike on every database.

use anyhow::Context;
use sea_query::{
    Expr, MysqlQueryBuilder, PostgresQueryBuilder, Query, QueryStatementWriter, SelectStatement,
    SqliteQueryBuilder, Values,
};
use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::{Connection, Dialect, Pool};

/// What is read or written at once: this many letters, or as many as pass this size.
pub const BATCH: usize = 1000;
pub const BATCH_BYTES: usize = 2 << 20;
/// The longest value that all the databases index.
const SHORT: usize = 255;

pub struct Db {
    /// Taken only to be given back or closed.
    connection: Option<Connection>,
    /// Whether it goes back to its pool. After a failure it may be in the middle of a transaction.
    pub reusable: bool,
    in_transaction: bool,
}

impl Db {
    pub fn take(pool: &Pool) -> anyhow::Result<Db> {
        Ok(Db { connection: Some(pool.take()?), reusable: false, in_transaction: false })
    }

    pub fn dialect(&self) -> Dialect {
        self.connection.as_ref().expect("it is open").dialect()
    }

    pub fn rows(&mut self, statement: &impl QueryStatementWriter) -> anyhow::Result<Vec<AnyRow>> {
        let (text, values) = match self.dialect() {
            Dialect::Postgres => statement.build(PostgresQueryBuilder),
            Dialect::Mysql => statement.build(MysqlQueryBuilder),
            Dialect::Sqlite => statement.build(SqliteQueryBuilder),
        };
        let fetch = |db: &mut Db| db.fetch(text, Some(values));
        // Only a transaction keeps a pooler on one connection while a statement is prepared and then run.
        if self.dialect() == Dialect::Postgres && !self.in_transaction {
            self.transaction(fetch)
        } else {
            fetch(self)
        }
    }

    /// The first column of each row.
    pub fn numbers(&mut self, statement: &SelectStatement) -> anyhow::Result<Vec<i64>> {
        Ok(self.rows(statement)?.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }

    /// Each row names its columns, which are the same for all.
    pub fn insert<const N: usize>(
        &mut self,
        table: &'static str,
        rows: impl IntoIterator<Item = [(&'static str, Expr); N]>,
    ) -> anyhow::Result<()> {
        let mut rows = rows.into_iter().peekable();
        while let Some(columns) = rows.peek().map(|row| row.each_ref().map(|cell| cell.0)) {
            // A statement takes only so many values.
            let values = rows.by_ref().take(BATCH).map(|row| row.map(|cell| cell.1));
            self.rows(Query::insert().into_table(table).columns(columns).values_from_panic(values))?;
        }
        Ok(())
    }

    pub fn delete(&mut self, table: &'static str, which: Expr) -> anyhow::Result<()> {
        self.rows(Query::delete().from_table(table).and_where(which)).map(drop)
    }

    /// A transaction that has the archive's one write lock, so that it need not think of any other.
    pub fn exclusively<T>(&mut self, work: impl FnOnce(&mut Db) -> anyhow::Result<T>) -> anyhow::Result<T> {
        self.transaction(|db| db.take_write_lock().and_then(|()| work(db)))
    }

    /// It is held until the transaction ends.
    pub fn take_write_lock(&mut self) -> anyhow::Result<()> {
        self.run("UPDATE archive SET next_id = next_id").map(drop)
    }

    pub fn transaction<T>(&mut self, work: impl FnOnce(&mut Db) -> anyhow::Result<T>) -> anyhow::Result<T> {
        // So that a panic does not leave a lock with a connection in the pool.
        let reusable = std::mem::take(&mut self.reusable);
        self.run("BEGIN")?;
        self.in_transaction = true;
        let result = work(self);
        self.in_transaction = false;
        let ended = self.run(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
        self.reusable = reusable && result.is_ok() && ended.is_ok();
        result.and_then(|value| ended.map(|_| value))
    }

    /// SQL of our own, with nobody's text in it.
    pub fn run(&mut self, sql: &str) -> anyhow::Result<Vec<AnyRow>> {
        self.fetch(sql.to_owned(), None)
    }

    fn fetch(&mut self, sql: String, values: Option<Values>) -> anyhow::Result<Vec<AnyRow>> {
        let rows = self.connection.as_mut().expect("it is open").fetch(sql, values);
        self.reusable &= rows.is_ok();
        rows.context("the archive failed")
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        self.connection.take().expect("it is open").end(self.reusable);
    }
}

pub fn select<const N: usize>(table: &'static str, columns: [&'static str; N]) -> SelectStatement {
    Query::select().columns(columns).from(table).take()
}

pub fn col(name: &'static str) -> Expr {
    Expr::col(name)
}

/// In a statement on `dead_letters`: the length of the letter's history.
pub fn steps() -> Expr {
    Expr::cust("(SELECT COUNT(*) FROM history WHERE history.id = dead_letters.id)")
}

pub fn text(row: &AnyRow, column: usize) -> anyhow::Result<String> {
    Ok(String::from_utf8_lossy(&row.try_get::<Vec<u8>, _>(column)?).into_owned())
}

/// A long value's start and its hash.
pub fn short(bytes: &[u8]) -> Vec<u8> {
    if bytes.len() <= SHORT {
        return bytes.into();
    }
    let hash = format!("~{:08x}", murmur2::murmur2(bytes, murmur2::KAFKA_SEED));
    [&bytes[..SHORT - hash.len()], hash.as_bytes()].concat()
}
