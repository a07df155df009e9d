//! One blocking connection to SQLite, MySQL or PostgreSQL, which all get the same statements.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use sqlx::any::{AnyConnectOptions, AnyRow};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyConnection, AssertSqlSafe, ConnectOptions, Connection, SqlSafeStr};
use tokio::runtime::Runtime;

use crate::server::engine::config::Database;

const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
const MYSQL_LOCK: &str = "LEFT(CONCAT_WS(':', 'retry-router', DATABASE()), 64)";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);

/// A statement, or part of one. Its text is the program's own; everything else is bound to a `?`.
#[derive(Clone, Default)]
pub struct Sql {
    text: String,
    values: Vec<Value>,
}

#[derive(Clone)]
pub enum Value {
    Number(i64),
    Bytes(Vec<u8>),
}

impl From<i64> for Value {
    fn from(number: i64) -> Value {
        Value::Number(number)
    }
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Value {
        Value::Bytes(bytes.to_vec())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        text.as_bytes().into()
    }
}

impl Sql {
    pub fn new(text: &'static str) -> Sql {
        Sql::default().then(text)
    }

    pub fn then(mut self, text: &'static str) -> Sql {
        self.text += text;
        self
    }

    pub fn bind(mut self, value: impl Into<Value>) -> Sql {
        self.values.push(value.into());
        self
    }

    pub fn append(mut self, other: &Sql) -> Sql {
        self.text += &other.text;
        self.values.extend_from_slice(&other.values);
        self
    }

    /// `(?, ?, ?)`.
    pub fn list(mut self, values: impl IntoIterator<Item = impl Into<Value>>) -> Sql {
        let before = self.values.len();
        self.values.extend(values.into_iter().map(Into::into));
        self.text += &format!("({})", vec!["?"; self.values.len() - before].join(","));
        self
    }
}

pub struct Db {
    /// Taken only to be closed.
    connection: Option<AnyConnection>,
    postgres: bool,
    runtime: Runtime,
}

impl Db {
    /// Connects, and brings the schema up to date.
    pub fn open(database: &Database) -> anyhow::Result<Db> {
        sqlx::any::install_default_drivers();
        let options = match database {
            Database::File(path) => {
                let path = std::path::absolute(path)?.to_string_lossy().replace('%', "%25");
                let url = SqliteConnectOptions::new().filename(path).create_if_missing(true).to_url_lossy();
                AnyConnectOptions::from_url(&url)?
            }
            Database::Server(url) => url.expose().parse().map_err(|error| {
                anyhow!("{error}; characters such as / # ? in a password must be percent-encoded")
            })?,
        };
        let postgres = options.database_url.scheme().starts_with("postgres");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let connection = wait(&runtime, CONNECT_TIMEOUT, options.disable_statement_logging().connect())?;
        let mut db = Db { connection: Some(connection), postgres, runtime };
        db.migrate(database)?;
        Ok(db)
    }

    fn migrate(&mut self, database: &Database) -> anyhow::Result<()> {
        let (id, short, long, more) = match database {
            Database::File(_) => ("INTEGER", "BLOB", "BLOB", ""),
            _ if self.postgres => (
                "BIGINT",
                "BYTEA",
                "BYTEA",
                "CREATE OR REPLACE FUNCTION instr(bytea, bytea) RETURNS integer \
                 AS 'SELECT position($2 IN $1)' LANGUAGE sql IMMUTABLE;",
            ),
            _ => ("BIGINT", "VARBINARY(255)", "LONGBLOB", ""),
        };
        let migrations = MIGRATIONS.iter().zip(1..).map(|(text, version)| {
            let text = text.replace("{id}", id).replace("{short}", short).replace("{long}", long) + more;
            Migration::new(
                version,
                "".into(),
                MigrationType::Simple,
                AssertSqlSafe(text).into_sql_str(),
                false,
            )
        });
        let migrator = Migrator::with_migrations(migrations.collect());
        // sqlx keeps two migrators apart on PostgreSQL, but not on a file or on MariaDB.
        let mysql = matches!(database, Database::Server(_)) && !self.postgres;
        let _turn = match database {
            Database::File(path) => {
                let turn = std::fs::File::create(path.with_added_extension("lock"))?;
                turn.lock()?;
                self.script(
                    "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA cache_size = -16384",
                )?;
                Some(turn)
            }
            Database::Server(_) => None,
        };
        if mysql {
            let lock = Sql::new("SELECT 1 FROM DUAL WHERE GET_LOCK(").then(MYSQL_LOCK).then(", 60)");
            ensure!(!self.rows(lock)?.is_empty(), "another process has been migrating it for 60 s");
            // MySQL cannot roll a migration back, so one that was cut short is repeated. A new
            // database has no such table.
            self.script("DELETE FROM _sqlx_migrations WHERE NOT success").ok();
        }
        let connection = self.connection.as_mut().expect("it is open");
        match wait(&self.runtime, STATEMENT_TIMEOUT, async { Ok(migrator.run(connection).await) })? {
            Err(MigrateError::VersionMissing(version)) => {
                bail!("its schema has version {version}, which needs a later release of retry-router")
            }
            other => other.map_err(|error| anyhow!("{error}"))?,
        }
        if mysql {
            self.run(Sql::new("DO RELEASE_LOCK(").then(MYSQL_LOCK).then(")"))?;
        }
        Ok(())
    }

    pub fn rows(&mut self, Sql { mut text, values }: Sql) -> anyhow::Result<Vec<AnyRow>> {
        if self.postgres {
            let mut parts = text.split('?');
            let first = parts.next().unwrap_or_default().to_owned();
            text = parts.zip(1..).fold(first, |text, (part, number)| text + &format!("${number}{part}"));
        }
        let query = sqlx::query(AssertSqlSafe(text));
        let query = values.into_iter().fold(query, |query, value| match value {
            Value::Number(number) => query.bind(number),
            Value::Bytes(bytes) => query.bind(bytes),
        });
        let connection = self.connection.as_mut().expect("it is open");
        wait(&self.runtime, STATEMENT_TIMEOUT, query.fetch_all(connection)).context("the archive failed")
    }

    pub fn run(&mut self, sql: Sql) -> anyhow::Result<()> {
        self.rows(sql).map(drop)
    }

    /// `start` is the statement up to and with `VALUES`.
    pub fn insert<const N: usize>(
        &mut self,
        start: &'static str,
        rows: impl IntoIterator<Item = [Value; N]>,
    ) -> anyhow::Result<()> {
        let sql = rows.into_iter().enumerate().fold(Sql::new(start), |sql, (index, row)| {
            sql.then(if index == 0 { " " } else { "," }).list(row)
        });
        if sql.values.is_empty() { Ok(()) } else { self.run(sql) }
    }

    /// A transaction that has the archive's one write lock, so that it need not think of any other.
    pub fn exclusively<T>(&mut self, work: impl FnOnce(&mut Db) -> anyhow::Result<T>) -> anyhow::Result<T> {
        self.script("BEGIN")?;
        let result = self.run(Sql::new("UPDATE archive SET next_id = next_id")).and_then(|()| work(self));
        let ended = self.script(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
        result.and_then(|value| ended.map(|()| value))
    }

    fn script(&mut self, text: &'static str) -> anyhow::Result<()> {
        let connection = self.connection.as_mut().expect("it is open");
        let done = wait(&self.runtime, STATEMENT_TIMEOUT, sqlx::raw_sql(text).execute(connection));
        done.map(drop).context("the archive failed")
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            wait(&self.runtime, CONNECT_TIMEOUT, connection.close()).ok();
        }
    }
}

fn wait<T>(
    runtime: &Runtime,
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> anyhow::Result<T> {
    match runtime.block_on(async { tokio::time::timeout(limit, work).await }) {
        // Its text has its source's in it already.
        Ok(result) => result.map_err(|error| anyhow!("{error}")),
        Err(_) => bail!("no answer in {} s", limit.as_secs()),
    }
}
