//! Makes an archive's tables and brings them up to date, one process at a time.
//!
//! The database may be another program's too, so nothing here changes a table that is not the archive's.
//! That rules out `_sqlx_migrations`. The version is kept with the prefix, in the one value that every
//! release compares before it uses an archive, so that even the first refuses a later schema.

use anyhow::{Context, bail, ensure};
use sea_query::Query;
use sqlx::Row;

use super::connection::{Dialect, Pool};
use super::db::{Db, select, text};
use super::regrouping::regroup;
use crate::server::engine::config::Database;

type Migration = fn(&mut Db) -> anyhow::Result<()>;

/// MySQL cannot roll one back, so each must be safe to repeat after it was cut short.
const MIGRATIONS: [Migration; 4] = [make_tables, regroup, add_redrives, add_reveals];
const TABLES: [&str; 5] = ["archive", "positions", "dead_letters", "records", "history"];
const POSTGRES_INSTR: &str = "DO $$ BEGIN \
    CREATE FUNCTION instr(bytea, bytea) RETURNS integer AS 'SELECT position($2 IN $1)' LANGUAGE sql IMMUTABLE; \
    EXCEPTION WHEN duplicate_function THEN NULL; END $$;";
const POSTGRES_LOCK: &str = "DO $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('retry-router')); END $$";
const MYSQL_LOCK: &str =
    "SELECT 1 FROM DUAL WHERE GET_LOCK(LEFT(CONCAT_WS(':', 'retry-router', DATABASE()), 64), 60)";
const MYSQL_INDEX: &str = "SELECT 1 FROM information_schema.statistics \
    WHERE table_schema = DATABASE() AND table_name = 'dead_letters' AND index_name = 'retry_died_at'";
/// What follows the prefix from version 2 on. The first release prints it after "it belongs to the prefix".
const VERSION_MARK: (&str, &str) =
    (", and its schema has version ", ", which needs a later release of retry-router");

pub fn migrate(pool: &Pool, database: &Database, prefix: &str) -> anyhow::Result<()> {
    // It is closed when it is dropped, which ends MySQL's lock.
    let mut db = Db::take(pool)?;
    match (database, db.dialect()) {
        (Database::File(path), _) => {
            let lock = std::fs::File::create(path.with_added_extension("lock"))?;
            lock.lock()?;
            db.transaction(|db| apply(db, prefix, &MIGRATIONS))?;
            // It lasts, so it is not for a file that is refused.
            db.run("PRAGMA journal_mode = WAL").map(drop)
        }
        (_, Dialect::Postgres) => {
            db.transaction(|db| db.run(POSTGRES_LOCK).and_then(|_| apply(db, prefix, &MIGRATIONS)))
        }
        _ => {
            ensure!(!db.run(MYSQL_LOCK)?.is_empty(), "another process has been migrating it for 60 s");
            apply(&mut db, prefix, &MIGRATIONS)
        }
    }
}

/// Another process may have migrated it since this one did.
pub fn check(db: &mut Db, prefix: &str) -> anyhow::Result<()> {
    ensure!(version(db, prefix, MIGRATIONS.len())? > 0, "its table `archive` is empty");
    Ok(())
}

fn apply(db: &mut Db, prefix: &str, migrations: &[Migration]) -> anyhow::Result<()> {
    let found = if is_begun(db)? { version(db, prefix, migrations.len())? } else { 0 };
    for (migration, version) in migrations.iter().zip(1..).skip(found) {
        migration(db)?;
        if version == 1 {
            db.insert(
                "archive",
                [[("one", 1_i64.into()), ("prefix", prefix.into()), ("next_id", 1_i64.into())]],
            )?;
        } else {
            let marked = format!("{prefix}{}{version}{}", VERSION_MARK.0, VERSION_MARK.1);
            db.rows(Query::update().table("archive").value("prefix", marked))?;
        }
    }
    Ok(())
}

fn make_tables(db: &mut Db) -> anyhow::Result<()> {
    let more = if db.dialect() == Dialect::Postgres { POSTGRES_INSTR } else { "" };
    db.run(&(with_types(include_str!("migrations/1.sql"), db.dialect()) + more)).map(drop)
}

fn add_redrives(db: &mut Db) -> anyhow::Result<()> {
    db.run(&with_types(include_str!("migrations/3.sql"), db.dialect()))?;
    // MySQL alone has no IF NOT EXISTS for an index.
    let unless = if db.dialect() == Dialect::Mysql { "" } else { "IF NOT EXISTS" };
    if db.dialect() != Dialect::Mysql || db.run(MYSQL_INDEX)?.is_empty() {
        db.run(&format!("CREATE INDEX {unless} retry_died_at ON dead_letters (died_at, id)"))?;
    }
    if !db.rows(&select("retry_archive", ["one"]))?.is_empty() {
        return Ok(());
    }
    let id = format!("{:016x}", fastrand::u64(..));
    db.insert(
        "retry_archive",
        [[("one", 1_i64.into()), ("archive_id", id.into()), ("next_redrive", 1_i64.into())]],
    )
}

fn add_reveals(db: &mut Db) -> anyhow::Result<()> {
    db.run(&with_types(include_str!("migrations/4.sql"), db.dialect())).map(drop)
}

fn with_types(sql: &str, dialect: Dialect) -> String {
    let (id, short, long) = match dialect {
        Dialect::Sqlite => ("INTEGER", "BLOB", "BLOB"),
        Dialect::Postgres => ("BIGINT", "BYTEA", "BYTEA"),
        Dialect::Mysql => ("BIGINT", "VARBINARY(255)", "LONGBLOB"),
    };
    sql.replace("{id}", id).replace("{short}", short).replace("{long}", long)
}

/// Whether the archive's first table is there. If it is not, no other may have one of its names.
fn is_begun(db: &mut Db) -> anyhow::Result<bool> {
    let columns = match db.dialect() {
        Dialect::Sqlite => {
            "SELECT lower(m.name) AS t, p.name AS c FROM sqlite_master AS m, pragma_table_info(m.name) AS p"
        }
        Dialect::Postgres => {
            "SELECT relname AS t, attname AS c FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid \
             JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = current_schema()"
        }
        Dialect::Mysql => {
            "SELECT table_name AS t, column_name AS c FROM information_schema.columns WHERE table_schema = DATABASE()"
        }
    };
    let mut count = |condition: &str| -> anyhow::Result<i64> {
        Ok(db.run(&format!("SELECT COUNT(*) FROM ({columns}) AS found WHERE {condition}"))?[0].try_get(0)?)
    };
    if count("t = 'archive' AND c IN ('one', 'prefix', 'next_id')")? == 3 {
        return Ok(true);
    }
    for table in TABLES {
        ensure!(
            count(&format!("t = '{table}'"))? == 0,
            "it has another program's table `{table}`, and the archive needs that name; give the archive a database of its own"
        );
    }
    Ok(false)
}

/// 0 until the first migration is complete.
fn version(db: &mut Db, prefix: &str, known: usize) -> anyhow::Result<usize> {
    let Some(row) = db.rows(&select("archive", ["prefix"]))?.pop() else { return Ok(0) };
    let stored = text(&row, 0)?;
    let (owner, rest) = stored.split_once(VERSION_MARK.0).unwrap_or((&stored, "1"));
    let version = rest.trim_end_matches(VERSION_MARK.1).parse().context("its table `archive` is damaged")?;
    ensure!(owner == prefix, "it belongs to the prefix {owner}; give each prefix an archive of its own");
    if version > known {
        bail!("its schema has version {version}{}", VERSION_MARK.1);
    }
    Ok(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_migration_runs_once_and_shuts_earlier_releases_out() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::File(folder.path().join("archive.db"));
        let pool = Pool::open(&database).unwrap();
        let mut db = Db::take(&pool).unwrap();
        let stored = |db: &mut Db| text(&db.rows(&select("archive", ["prefix"])).unwrap()[0], 0).unwrap();
        // The first release uses an archive only if this is its prefix, and prints it otherwise.
        apply(&mut db, "retry", &MIGRATIONS[..1]).unwrap();
        assert_eq!(stored(&mut db), "retry");
        let later: Migration = |db| db.run("CREATE TABLE later (id INTEGER)").map(drop);
        for _ in 0..2 {
            apply(&mut db, "retry", &[&MIGRATIONS[..], &[later]].concat()).unwrap();
        }
        let refusal = "its schema has version 5, which needs a later release of retry-router";
        assert_eq!(stored(&mut db), format!("retry, and {refusal}"));
        assert_eq!(check(&mut db, "retry").unwrap_err().to_string(), refusal);
    }
}
