//! Blocking connections to SQLite, MySQL or PostgreSQL. Every call has a time limit.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use sea_query::{
    Expr, MysqlQueryBuilder, PostgresQueryBuilder, Query, QueryStatementWriter, SelectStatement,
    SqliteQueryBuilder, Value,
};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Any, AnyPool, AssertSqlSafe, ConnectOptions, Connection, Executor, Row};
use tokio::runtime::{Builder, Runtime};

use super::schema::{self, SQLITE_SETTINGS};
use crate::server::engine::config::Database;

pub const MAX_CONNECTIONS: u32 = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);

/// Serves the sockets and time limits of every connection.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a thread can be started")
});

/// Brings the schema up to date, on a connection of its own, because a pool does not say why it cannot connect.
pub fn open(database: &Database) -> anyhow::Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let mut pool = AnyPoolOptions::new().max_connections(MAX_CONNECTIONS);
    let options = match database {
        Database::File(path) => {
            pool =
                pool.after_connect(|new, _| Box::pin(async { new.execute(SQLITE_SETTINGS).await.map(drop) }));
            let path = std::path::absolute(path)?.to_string_lossy().replace('%', "%25");
            let url = SqliteConnectOptions::new().filename(path).create_if_missing(true).to_url_lossy();
            AnyConnectOptions::from_url(&url)?
        }
        Database::Server(url) => url.expose().parse().map_err(|error| {
            anyhow!("{error}; characters such as / # ? in a password must be percent-encoded")
        })?,
    };
    let options = options.disable_statement_logging();
    let mut first = wait(CONNECT_TIMEOUT, options.connect())?;
    wait(STATEMENT_TIMEOUT, schema::migrate(&mut first, database))?;
    wait(CONNECT_TIMEOUT, first.close()).ok();
    let _context = RUNTIME.enter();
    Ok(pool.connect_lazy_with(options))
}

pub struct Db {
    /// Taken only to be given back or closed.
    connection: Option<PoolConnection<Any>>,
    /// Whether it goes back to its pool. After a failure it may be in the middle of a transaction.
    pub reusable: bool,
}

impl Db {
    pub fn take(pool: &AnyPool) -> anyhow::Result<Db> {
        Ok(Db { connection: Some(wait(CONNECT_TIMEOUT, pool.acquire())?), reusable: false })
    }

    pub fn rows(&mut self, statement: &impl QueryStatementWriter) -> anyhow::Result<Vec<AnyRow>> {
        let (text, values) = match self.connection.as_ref().expect("it is open").backend_name() {
            "PostgreSQL" => statement.build(PostgresQueryBuilder),
            "MySQL" => statement.build(MysqlQueryBuilder),
            _ => statement.build(SqliteQueryBuilder),
        };
        self.fetch(values.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, value| match value {
            Value::BigInt(number) => query.bind(number),
            Value::Int(number) => query.bind(number.map(i64::from)),
            Value::BigUnsigned(limit) => query.bind(limit.map(u64::cast_signed)),
            Value::String(text) => query.bind(text.map(String::into_bytes)),
            Value::Bytes(bytes) => query.bind(bytes),
            other => unreachable!("the archive has only numbers and bytes, not {other:?}"),
        }))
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
        let Some(columns) = rows.peek().map(|row| row.each_ref().map(|cell| cell.0)) else { return Ok(()) };
        let values = rows.map(|row| row.map(|cell| cell.1));
        self.rows(Query::insert().into_table(table).columns(columns).values_from_panic(values)).map(drop)
    }

    /// A transaction that has the archive's one write lock, so that it need not think of any other.
    pub fn exclusively<T>(&mut self, work: impl FnOnce(&mut Db) -> anyhow::Result<T>) -> anyhow::Result<T> {
        // So that a panic does not leave the lock with a connection in the pool.
        let reusable = std::mem::take(&mut self.reusable);
        self.fetch("BEGIN")?;
        let result = self.fetch("UPDATE archive SET next_id = next_id").and_then(|_| work(self));
        let ended = self.fetch(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
        self.reusable = reusable && result.is_ok() && ended.is_ok();
        result.and_then(|value| ended.map(|_| value))
    }

    fn fetch(&mut self, query: impl sqlx::Execute<'static, Any> + 'static) -> anyhow::Result<Vec<AnyRow>> {
        let rows = wait(STATEMENT_TIMEOUT, self.connection.as_mut().expect("it is open").fetch_all(query));
        self.reusable &= rows.is_ok();
        rows.context("the archive failed")
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        let _context = RUNTIME.enter();
        if let Some(connection) = self.connection.take().filter(|_| !self.reusable) {
            wait(CONNECT_TIMEOUT, connection.close()).ok();
        }
    }
}

pub fn select<const N: usize>(table: &'static str, columns: [&'static str; N]) -> SelectStatement {
    Query::select().columns(columns).from(table).take()
}

pub fn col(name: &'static str) -> Expr {
    Expr::col(name)
}

pub fn text(row: &AnyRow, column: usize) -> anyhow::Result<String> {
    Ok(String::from_utf8_lossy(&row.try_get::<Vec<u8>, _>(column)?).into_owned())
}

fn wait<T, E: ToString>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> anyhow::Result<T> {
    match RUNTIME.block_on(async { tokio::time::timeout(limit, work).await }) {
        // Its text has its source's in it already.
        Ok(result) => result.map_err(|error| anyhow!(error.to_string())),
        Err(_) => bail!("no answer in {} s", limit.as_secs()),
    }
}
