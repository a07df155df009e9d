//! The archive, and the commands that use it. What touches SQL runs on every database.

/// Makes a test for each database of each function, which takes a `Store`.
macro_rules! on_each_database {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::Store;

            #[test]
            fn sqlite() {
                super::$test(Store::Sqlite)
            }

            #[test]
            fn matrix_mysql() {
                super::$test(Store::Mysql)
            }

            #[test]
            fn matrix_mariadb() {
                super::$test(Store::Mariadb)
            }

            #[test]
            fn matrix_pgbouncer() {
                super::$test(Store::Pgbouncer)
            }

            #[test]
            fn matrix_postgres() {
                super::$test(Store::Postgres)
            }
        }
    )*};
}

mod backups;
mod databases;
mod erasing;
mod guards;
mod jobs;
mod keeping;
mod redriving;
mod searching;

use serde_json::{Value, json};

use crate::sql::{Session, server};
use crate::support::*;

const HOSTILE: &str = "'); DROP TABLE records; -- 100%_? \\ \x1b[31m\x07\u{9b}\r\nline";

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Sqlite,
    Mysql,
    Mariadb,
    Postgres,
    /// PostgreSQL behind it, in transaction mode.
    Pgbouncer,
}

/// A database that does not exist until it is created.
pub struct Database {
    url: String,
    store: Store,
}

impl Database {
    fn planned(store: Store, deployment: &Deployment) -> Database {
        let name = format!("d{:08x}", fastrand::u32(..));
        let url = match store {
            Store::Sqlite => format!("sqlite:{}/archive.db", deployment.file.with_file_name(name).display()),
            Store::Mysql => format!("{}/{name}", server("TEST_MYSQL")),
            Store::Mariadb => format!("{}/{name}", server("TEST_MARIADB")),
            Store::Pgbouncer => format!("{}/{name}", server("TEST_PGBOUNCER")),
            Store::Postgres => format!("{}/{name}", server("TEST_POSTGRES")),
        };
        Database { url, store }
    }

    fn create(&self) {
        let url = self.direct_url();
        let (place, name) = url.rsplit_once('/').unwrap();
        match self.store {
            Store::Sqlite => std::fs::create_dir(&place["sqlite:".len()..]).unwrap(),
            _ => drop(Session::open(place).run(&format!("CREATE DATABASE {name}"))),
        }
    }

    fn direct_url(&self) -> String {
        match self.store {
            Store::Pgbouncer => self.url.replace(&server("TEST_PGBOUNCER"), &server("TEST_POSTGRES")),
            _ => self.url.clone(),
        }
    }

    fn session(&self) -> Session {
        Session::open(&(self.direct_url() + if self.store == Store::Sqlite { "?mode=rwc" } else { "" }))
    }

    pub fn key(&self) -> String {
        format!("dead_letters.archive = {:?}", self.url)
    }
}

impl Deployment {
    /// Points the file at a new, empty archive.
    pub fn archive_in(&self, store: Store) -> Database {
        let database = Database::planned(store, self);
        database.create();
        self.configure(&database.key());
        database
    }

    /// As the router writes it.
    fn dead(&self, key: impl ToString, reason: &str) -> Record {
        self.failure(key).with("failure_reason", reason).with("dead_letter_cause", "exhausted")
    }

    /// Puts dead letters in their topic, in order, with no router.
    fn write_dead_letters(&self, records: impl IntoIterator<Item = Record>) {
        self.writer.write(&self.dead_letters, records.into_iter().map(|record| record.on(0)));
    }

    /// What a `dlq` command that must succeed prints as JSON.
    #[track_caller]
    pub fn dlq(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.dlq_text(&[arguments, &["--json"]].concat())).unwrap()
    }

    #[track_caller]
    pub fn dlq_text(&self, arguments: &[&str]) -> String {
        let Output { code, stdout, stderr } = self.cli(&[&["dlq"], arguments].concat());
        assert_eq!(code, 0, "{arguments:?}: {stdout}{stderr}");
        stdout
    }

    #[track_caller]
    fn assert_refused(&self, arguments: &[&str], says: &str) {
        let Output { code, stdout, stderr } = self.cli(&[&["dlq"], arguments].concat());
        assert!(code == 2 && stderr.contains(says), "{arguments:?} gave {code}: {stdout}{stderr}");
    }

    /// The keys that `dlq list` shows, oldest first.
    #[track_caller]
    fn listed(&self, filters: &[&str]) -> Vec<String> {
        let list = self.dlq(&[&["list"], filters].concat());
        let letters = list["dead_letters"].as_array().unwrap().iter().rev();
        letters.map(|letter| letter["key"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn count(&self, state: &str) -> usize {
        self.dlq(&["stats", "--state", state])["total"].as_u64().unwrap() as usize
    }

    #[track_caller]
    fn id_of(&self, key: &str) -> String {
        self.dlq(&["list", "--state", "all", "--key", key])["dead_letters"][0]["id"].to_string()
    }
}

/// Every mix of null and empty, with repeated headers and bytes that are not UTF-8.
fn awkward(deployment: &Deployment) -> Vec<Record> {
    let forms = [None, Some(Vec::new()), Some(b"\x00\xff'".to_vec())];
    let pairs = forms.iter().flat_map(|key| forms.iter().map(move |value| (key.clone(), value.clone())));
    let records = pairs.enumerate().map(|(n, (key, value))| {
        let mut headers: Headers = forms.iter().map(|form| (b"x-\xff".to_vec(), form.clone())).collect();
        headers.push((b"x-n".to_vec(), Some(n.to_string().into_bytes())));
        Record { key, value, headers, ..Record::default() }.with("origin_topic", &deployment.origin)
    });
    records.collect()
}

#[track_caller]
fn assert_same(arrived: &[Record], sent: &[Record]) {
    let own = |records: &[Record]| {
        let parts = records.iter().cloned().map(|Record { key, value, mut headers, .. }| {
            headers.retain(|(name, _)| name.starts_with(b"x-"));
            (key, value, headers)
        });
        let mut parts: Vec<_> = parts.collect();
        parts.sort();
        parts
    };
    assert_eq!(own(arrived), own(sent));
}
