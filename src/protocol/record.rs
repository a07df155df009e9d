//! A record's key, value and headers, kept byte for byte in one allocation.

use std::fmt;

use super::time::Time;

/// A header's name and value. Names need not be UTF-8, and may repeat.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// The key, the value, and each header's name and value in turn, each behind its length as
/// four little-endian bytes. The archive stores this, so it is a stored format.
#[derive(Clone, PartialEq, Eq)]
pub struct Record(Vec<u8>);

/// A record as a consumer hands it over.
#[derive(Clone, Debug)]
pub struct Fetched {
    pub offset: i64,
    pub timestamp: Option<Time>,
    pub record: Record,
}

const LENGTH: usize = size_of::<u32>();
/// No field has this length: Kafka's own lengths are signed.
const NULL: u32 = u32::MAX;

impl Record {
    /// A record with no headers yet, and `room` bytes set aside for them.
    pub fn new(key: Option<&[u8]>, value: Option<&[u8]>, room: usize) -> Record {
        let size = 2 * LENGTH + key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
        let mut record = Record(Vec::with_capacity(size + room));
        record.push(key);
        record.push(value);
        record
    }

    /// `None` unless they are what [`Record::as_bytes`] gave.
    #[cfg(any(feature = "server", feature = "spool"))]
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Record> {
        let size = |field: Option<&[u8]>| LENGTH + field.map_or(0, <[u8]>::len);
        // A value whose bytes are missing would pass for a null one.
        Fields(&bytes).nth(1)?;
        let record = Record(bytes);
        let headers: usize = record.headers().map(|(name, value)| size(Some(name)) + size(value)).sum();
        (size(record.key()) + size(record.value()) + headers == record.0.len()).then_some(record)
    }

    #[cfg(any(feature = "server", feature = "spool"))]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The same key and value with no headers, and room for as many again plus `extra` bytes.
    pub fn without_headers(&self, extra: usize) -> Record {
        let mut bytes = Vec::with_capacity(self.0.len() + extra);
        bytes.extend_from_slice(&self.0[..self.0.len() - self.header_fields().0.len()]);
        Record(bytes)
    }

    /// The same headers with another key and value.
    pub fn with_content(&self, key: Option<&[u8]>, value: Option<&[u8]>) -> Record {
        let mut record = Record::new(key, value, 0);
        record.extend(self.headers());
        record
    }

    pub fn push_header(&mut self, (name, value): Header<'_>) {
        self.push(Some(name));
        self.push(value);
    }

    pub fn key(&self) -> Option<&[u8]> {
        Fields(&self.0).next().flatten()
    }

    pub fn value(&self) -> Option<&[u8]> {
        Fields(&self.0).nth(1).flatten()
    }

    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        let mut fields = self.header_fields();
        std::iter::from_fn(move || Some((fields.next()??, fields.next()?)))
    }

    /// The bytes this record occupies in memory.
    pub fn size(&self) -> usize {
        self.0.capacity()
    }

    /// Gives back the room that headers did not use.
    #[cfg(feature = "server")]
    pub fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }

    fn header_fields(&self) -> Fields<'_> {
        let mut fields = Fields(&self.0);
        fields.nth(1);
        fields
    }

    fn push(&mut self, field: Option<&[u8]>) {
        let length = field.map_or(NULL, |bytes| bytes.len() as u32);
        self.0.extend_from_slice(&length.to_le_bytes());
        self.0.extend_from_slice(field.unwrap_or_default());
    }
}

impl<'a> Extend<Header<'a>> for Record {
    fn extend<I: IntoIterator<Item = Header<'a>>>(&mut self, headers: I) {
        headers.into_iter().for_each(|header| self.push_header(header));
    }
}

/// Shows no content, so that no payload can reach a log.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Record({} bytes)", self.0.len())
    }
}

struct Fields<'a>(&'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Option<&'a [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        let (length, rest) = self.0.split_first_chunk::<LENGTH>()?;
        self.0 = rest;
        match u32::from_le_bytes(*length) {
            NULL => Some(None),
            length => self.0.split_off(..length as usize).map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_record_that_is_cut_short_is_refused() {
        let whole = Record::new(Some(b"key"), Some(b"value"), 0).0;
        for length in 0..whole.len() {
            assert_eq!(Record::from_bytes(whole[..length].to_vec()), None, "{length}");
        }
    }

    proptest! {
        #[test]
        fn every_field_comes_back_as_it_went_in(
            key: Option<Vec<u8>>,
            value: Option<Vec<u8>>,
            headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
        ) {
            let headers: Vec<Header> = headers.iter().map(|(n, v)| (&n[..], v.as_deref())).collect();
            let mut record = Record::new(key.as_deref(), value.as_deref(), 0);
            let bare = record.clone();
            record.extend(headers.iter().copied());
            prop_assert_eq!(record.key(), key.as_deref());
            prop_assert_eq!(record.value(), value.as_deref());
            prop_assert_eq!(record.headers().collect::<Vec<_>>(), headers);
            prop_assert_eq!(record.without_headers(0), bare);
            prop_assert_eq!(Record::from_bytes(record.0[..record.0.len() - 1].to_vec()), None);
            prop_assert_eq!(Record::from_bytes(record.0.clone()), Some(record));
        }
    }
}
