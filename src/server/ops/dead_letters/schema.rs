//! Brings an archive's schema up to date, one process at a time.

use anyhow::{bail, ensure};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AssertSqlSafe, Executor, SqlSafeStr};

use crate::server::engine::config::Database;

pub const SQLITE_SETTINGS: &str =
    "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA cache_size = -16384";
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
const POSTGRES_INSTR: &str = "CREATE OR REPLACE FUNCTION instr(bytea, bytea) RETURNS integer \
    AS 'SELECT position($2 IN $1)' LANGUAGE sql IMMUTABLE;";
const MYSQL_LOCK: &str =
    "SELECT 1 FROM DUAL WHERE GET_LOCK(LEFT(CONCAT_WS(':', 'retry-router', DATABASE()), 64), 60)";

/// The connection must be closed afterwards, which ends its lock.
pub async fn migrate(connection: &mut AnyConnection, database: &Database) -> anyhow::Result<()> {
    // sqlx keeps two migrators apart on PostgreSQL, but not on a file or on MariaDB.
    let lock_file;
    let (id, short, long, more) = match (database, connection.backend_name()) {
        (Database::File(path), _) => {
            lock_file = std::fs::File::create(path.with_added_extension("lock"))?;
            lock_file.lock()?;
            connection.execute(SQLITE_SETTINGS).await?;
            ("INTEGER", "BLOB", "BLOB", "")
        }
        (_, "PostgreSQL") => ("BIGINT", "BYTEA", "BYTEA", POSTGRES_INSTR),
        _ => {
            let locked = !connection.fetch_all(MYSQL_LOCK).await?.is_empty();
            ensure!(locked, "another process has been migrating it for 60 s");
            // MySQL cannot roll a migration back, so one that was cut short is repeated. A new
            // database has no such table.
            connection.execute("DELETE FROM _sqlx_migrations WHERE NOT success").await.ok();
            ("BIGINT", "VARBINARY(255)", "LONGBLOB", "")
        }
    };
    let migrations = MIGRATIONS.iter().zip(1..).map(|(text, version)| {
        let text = text.replace("{id}", id).replace("{short}", short).replace("{long}", long) + more;
        Migration::new(version, "".into(), MigrationType::Simple, AssertSqlSafe(text).into_sql_str(), false)
    });
    match Migrator::with_migrations(migrations.collect()).run(connection).await {
        Err(MigrateError::VersionMissing(version)) => {
            bail!("its schema has version {version}, which needs a later release of retry-router")
        }
        other => Ok(other?),
    }
}
