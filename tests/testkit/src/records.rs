//! Records as the tests write and read them.

pub type Headers = Vec<(Vec<u8>, Option<Vec<u8>>)>;

/// A record that is this late fails its test. Tests that time records keep their levels at least this
/// far apart, so that a router that takes the next level can never pass.
pub const ON_TIME_MS: i64 = 1000;

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Headers,
    pub partition: Option<i32>,
    pub offset: i64,
    /// On reading, and after writing to a tier, the time at which the broker appended it.
    pub timestamp: Option<i64>,
}

impl Record {
    pub fn keyed(key: impl ToString) -> Record {
        Record {
            key: Some(key.to_string().into_bytes()),
            value: Some(b"value".to_vec()),
            ..Record::default()
        }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Record {
        self.headers.push((name.into(), Some(value.to_string().into_bytes())));
        self
    }

    pub fn valued(self, value: impl Into<Vec<u8>>) -> Record {
        Record { value: Some(value.into()), ..self }
    }

    pub fn on(self, partition: i32) -> Record {
        Record { partition: Some(partition), ..self }
    }

    pub fn id(&self) -> &str {
        std::str::from_utf8(self.key.as_deref().unwrap_or_default()).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().rfind(|(found, _)| found == name.as_bytes())?;
        Some(std::str::from_utf8(value.as_deref()?).unwrap())
    }

    pub fn cause(&self) -> &str {
        self.header("dead_letter_cause").unwrap_or("none")
    }

    pub fn time(&self) -> i64 {
        self.timestamp.unwrap()
    }

    /// Both times are the broker's, so a test that is slow to look adds nothing.
    pub fn lateness_ms(&self, entered: &Record, delay_ms: i64) -> i64 {
        self.time() - entered.time() - delay_ms
    }

    #[track_caller]
    pub fn assert_on_time(&self, entered: &Record, delay_ms: i64) {
        let late = self.lateness_ms(entered, delay_ms);
        assert!((0..ON_TIME_MS).contains(&late), "record {} was {late} ms late", self.id());
    }
}

pub fn ids(records: &[Record]) -> Vec<&str> {
    records.iter().map(Record::id).collect()
}

pub fn sorted_ids(records: &[Record]) -> Vec<&str> {
    let mut ids = ids(records);
    ids.sort_unstable();
    ids
}

#[track_caller]
pub fn find<'a>(records: &'a [Record], id: &str) -> &'a Record {
    records.iter().find(|record| record.id() == id).unwrap_or_else(|| panic!("no record {id}"))
}

pub fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    fastrand::fill(&mut bytes);
    bytes
}
