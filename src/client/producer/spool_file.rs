//! The spool's file: one row for each send, from before the send returns until Kafka has it.
//!
//! This is a stored format. A row is laid out like a record whose headers are its topics and records.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use metrics::{Gauge, gauge};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteLockingMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::sync::{Mutex, mpsc, oneshot, watch};

use crate::client::Error;
use crate::client::writer::Addressed;
use crate::protocol::record::Record;

const VERSION: i64 = 1;
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS sends (id INTEGER PRIMARY KEY, records BLOB NOT NULL); PRAGMA user_version = 1";
/// What is written or read at once.
const BATCH: usize = 1000;
const BATCH_BYTES: usize = 8 << 20;

pub type Append = (Vec<u8>, oneshot::Sender<Result<(), Error>>);

pub struct File {
    name: String,
    connection: Mutex<SqliteConnection>,
    max_bytes: u64,
    depth: watch::Sender<Depth>,
    gauges: [Gauge; 2],
}

#[derive(Clone, Copy)]
struct Depth {
    sends: u64,
    bytes: u64,
}

pub struct Entry {
    id: i64,
    size: u64,
    pub records: Vec<Addressed>,
}

impl File {
    pub async fn open(path: &Path, max_bytes: u64) -> Result<File, Error> {
        let name = path.display().to_string();
        let refuse = |why: &str| Error::Spool(format!("cannot open the spool {name}: {why}"));
        let failed =
            |error: sqlx::Error| match error.as_database_error().and_then(|error| error.code()).as_deref() {
                Some("5") => refuse("another producer has it"),
                _ => refuse(&error.to_string()),
            };
        // A name such as :memory: would keep nothing.
        let options = SqliteConnectOptions::new()
            .filename(std::path::absolute(path).map_err(|error| refuse(&error.to_string()))?)
            .create_if_missing(true)
            .locking_mode(SqliteLockingMode::Exclusive)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(Duration::from_secs(3))
            .disable_statement_logging();
        let mut connection = options.connect().await.map_err(failed)?;
        let found = sqlx::query_as(
            "SELECT user_version, (SELECT COUNT(*) FROM sqlite_schema) FROM pragma_user_version",
        );
        match found.fetch_one(&mut connection).await.map_err(failed)? {
            (VERSION, _) | (0, 0_i64) => {}
            (0, _) => return Err(refuse("it is another program's database")),
            _ => return Err(refuse("it needs a later release of retry-router")),
        }
        let mut transaction = connection.begin().await.map_err(failed)?;
        sqlx::query(SCHEMA).execute(&mut *transaction).await.map_err(failed)?;
        transaction.commit().await.map_err(failed)?;
        let depth = sqlx::query_as("SELECT COUNT(*), COALESCE(SUM(LENGTH(records)), 0) FROM sends");
        let (sends, bytes) = depth.fetch_one(&mut connection).await.map_err(failed)?;

        let gauges = ["retry_client_spool_depth", "retry_client_spool_used_ratio"]
            .map(|metric| gauge!(metric, "spool" => name.clone()));
        let depth = watch::Sender::new(Depth { sends, bytes });
        let file = File { name, connection: connection.into(), max_bytes, depth, gauges };
        file.change_depth(|_| ());
        Ok(file)
    }

    /// Sends that wait together share one write to the disk.
    pub async fn take_in(self: Arc<File>, mut waiting: mpsc::UnboundedReceiver<Append>) {
        let mut appends = Vec::new();
        while waiting.recv_many(&mut appends, BATCH).await > 0 {
            let mut room = self.max_bytes.saturating_sub(self.depth.borrow().bytes);
            let fits =
                |(row, _): &Append| room.checked_sub(row.len() as u64).map(|left| room = left).is_some();
            let (taken, refused): (Vec<_>, Vec<_>) = appends.drain(..).partition(fits);
            for (_, answer) in refused {
                let File { name, max_bytes, .. } = &*self;
                let why = format!("the spool {name} is full: it takes {max_bytes} bytes");
                answer.send(Err(Error::SpoolFull(why))).ok();
            }
            let result = self.insert(&taken).await.map_err(|error| self.failed(error));
            taken.into_iter().for_each(|(_, answer)| drop(answer.send(result.clone())));
        }
    }

    async fn insert(&self, appends: &[Append]) -> sqlx::Result<()> {
        let mut connection = self.connection.lock().await;
        let mut transaction = connection.begin().await?;
        for (row, _) in appends {
            sqlx::query("INSERT INTO sends (records) VALUES (?)")
                .bind(row)
                .execute(&mut *transaction)
                .await?;
        }
        transaction.commit().await?;
        self.change_depth(|depth| {
            depth.sends += appends.len() as u64;
            depth.bytes += appends.iter().map(|(row, _)| row.len() as u64).sum::<u64>();
        });
        Ok(())
    }

    /// Waits until there are some.
    pub async fn oldest(&self, limit: usize) -> Result<Vec<Entry>, Error> {
        self.depth.subscribe().wait_for(|depth| depth.sends > 0).await.ok();
        let mut connection = self.connection.lock().await;
        let sizes = sqlx::query_scalar("SELECT LENGTH(records) FROM sends ORDER BY id LIMIT ?")
            .bind(limit.min(BATCH) as i64);
        let sizes: Vec<u32> = sizes.fetch_all(&mut *connection).await.map_err(|error| self.failed(error))?;
        let before = sizes.iter().scan(0, |sum, &size| Some(std::mem::replace(sum, *sum + size as usize)));
        let count = before.take_while(|&bytes| bytes < BATCH_BYTES).count();
        let rows = sqlx::query_as("SELECT id, records FROM sends ORDER BY id LIMIT ?").bind(count as i64);
        let rows: Vec<(i64, Vec<u8>)> =
            rows.fetch_all(&mut *connection).await.map_err(|error| self.failed(error))?;
        let entry =
            |(id, row)| Entry::decode(id, row).ok_or_else(|| self.failed(format!("row {id} is damaged")));
        rows.into_iter().map(entry).collect()
    }

    pub async fn remove(&self, entries: &[&Entry]) -> Result<(), Error> {
        let ids = format!("{:?}", entries.iter().map(|entry| entry.id).collect::<Vec<_>>());
        let mut connection = self.connection.lock().await;
        let delete = sqlx::query("DELETE FROM sends WHERE id IN (SELECT value FROM json_each(?))").bind(ids);
        delete.execute(&mut *connection).await.map_err(|error| self.failed(error))?;
        self.change_depth(|depth| {
            depth.sends -= entries.len() as u64;
            depth.bytes -= entries.iter().map(|entry| entry.size).sum::<u64>();
        });
        Ok(())
    }

    pub async fn emptied(&self) {
        self.depth.subscribe().wait_for(|depth| depth.sends == 0).await.ok();
    }

    fn change_depth(&self, change: impl FnOnce(&mut Depth)) {
        self.depth.send_modify(|depth| {
            change(depth);
            self.gauges[0].set(depth.sends as f64);
            self.gauges[1].set(depth.bytes as f64 / self.max_bytes.max(1) as f64);
        });
    }

    pub fn failed(&self, why: impl std::fmt::Display) -> Error {
        Error::Spool(format!("the spool {} failed: {why}", self.name))
    }
}

impl Entry {
    fn decode(id: i64, row: Vec<u8>) -> Option<Entry> {
        let (size, row) = (row.len() as u64, Record::from_bytes(row)?);
        let records = row.headers().map(|(topic, record)| {
            Some((String::from_utf8(topic.to_vec()).ok()?, Record::from_bytes(record?.to_vec())?))
        });
        Some(Entry { id, size, records: records.collect::<Option<_>>()? })
    }
}
