//! Records and their headers, byte for byte.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{ptr, slice};

use rdkafka::client::NativeClient;
use rdkafka::message::{BorrowedMessage, OwnedHeaders};
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;
use rdkafka_sys::{self as sys, RDKafkaErrorCode};

use super::wire;
use crate::protocol::record::{Fetched, Header, Record};
use crate::protocol::time::Time;

/// The release whose private layout [`NativeMessage`] has, as `rd_kafka_version` gives it.
const KNOWN_RELEASE: c_int = 0x0210_00ff;

/// The start of librdkafka's private `rd_kafka_msg_t`, for the headers as they came. Its API cuts a name
/// at a NUL, refuses more than 100,000 headers, and allocates for each.
#[repr(C)]
struct NativeMessage {
    public: sys::rd_kafka_message_t,
    link: [*const c_void; 2],
    flags: c_int,
    timestamp_type: c_int,
    timestamp: i64,
    parsed_headers: *const c_void,
    status: c_int,
    broker: i32,
    headers_size: i32,
    headers: *const c_void,
}

/// An application may link any release, and a library that is loaded at run time may be yet another.
pub(super) fn layout_is_known() -> bool {
    // SAFETY: it returns a constant.
    cfg!(all(unix, target_pointer_width = "64")) && unsafe { sys::rd_kafka_version() } == KNOWN_RELEASE
}

/// Copies a message out. rdkafka's own header reader panics on a name that is not UTF-8.
///
/// # Safety
/// It is a record that a consumer fetched, in the place where librdkafka put it. With `by_layout`,
/// [`layout_is_known`] holds.
unsafe fn record(
    message: *const sys::rd_kafka_message_t,
    by_layout: bool,
) -> Result<Record, RDKafkaErrorCode> {
    // SAFETY: every pointer that librdkafka gives is null, or to that many bytes that live as long as the message.
    unsafe {
        let bytes = |start: *const c_void, size| {
            (!start.is_null()).then(|| slice::from_raw_parts(start.cast::<u8>(), size))
        };
        let (key, value) =
            (bytes((*message).key, (*message).key_len), bytes((*message).payload, (*message).len));
        if by_layout {
            let NativeMessage { headers, headers_size, .. } = &*message.cast();
            let block = bytes(*headers, usize::try_from(*headers_size).unwrap_or(0)).unwrap_or_default();
            return Ok(with_headers(key, value, wire::headers(block)));
        }
        let mut list = ptr::null_mut();
        let count = match sys::rd_kafka_message_headers(message, &mut list).into() {
            RDKafkaErrorCode::NoError => sys::rd_kafka_header_cnt(list),
            RDKafkaErrorCode::NoEnt => 0,
            code => return Err(code),
        };
        let header = |index| {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut size);
            (CStr::from_ptr(name).to_bytes(), bytes(value, size))
        };
        Ok(with_headers(key, value, (0..count).map(header)))
    }
}

fn with_headers<'a>(
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: impl Iterator<Item = Header<'a>> + Clone,
) -> Record {
    let room = headers.clone().map(|(name, value)| 8 + name.len() + value.map_or(0, <[u8]>::len)).sum();
    let mut record = Record::new(key, value, room);
    record.extend(headers);
    record
}

/// # Safety
/// As for [`record`].
pub(super) unsafe fn copy(message: *const sys::rd_kafka_message_t) -> Result<Fetched, RDKafkaErrorCode> {
    let mut kind = sys::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
    // SAFETY: as the caller promises.
    unsafe {
        let ms = sys::rd_kafka_message_timestamp(message, &mut kind);
        // A producer's own timestamp says nothing about when the record reached the tier.
        let appended = kind == sys::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME && ms > 0;
        let record = record(message, layout_is_known())?;
        Ok(Fetched { offset: (*message).offset, timestamp: appended.then_some(Time(ms)), record })
    }
}

pub fn fetched(message: &BorrowedMessage<'_>) -> Result<Fetched, RDKafkaErrorCode> {
    // SAFETY: the message is alive.
    unsafe { copy(message.ptr()) }
}

/// A record with whatever timestamp it has, or an error and its text.
pub type Taken = Result<Fetched, (RDKafkaErrorCode, String)>;

/// A partition's queue, read many records at a time. That costs a fraction of as many polls.
pub struct Batches(ptr::NonNull<sys::rd_kafka_queue_t>);

// SAFETY: librdkafka's queues have their own lock, and `take` needs `&mut`.
unsafe impl Send for Batches {}
// SAFETY: nothing takes `&self`.
unsafe impl Sync for Batches {}

impl Batches {
    /// The queue must have been split from the consumer's, and this must be dropped before the consumer.
    pub fn of(consumer: &NativeClient, topic: &str, partition: i32) -> Option<Batches> {
        let topic = CString::new(topic).ok()?;
        // SAFETY: the client is live, and the reference that it returns is ours until dropped.
        ptr::NonNull::new(unsafe {
            sys::rd_kafka_queue_get_partition(consumer.ptr(), topic.as_ptr(), partition)
        })
        .map(Batches)
    }

    /// Does not wait.
    pub fn take(&mut self, taken: &mut impl Extend<Taken>) {
        let mut messages = [ptr::null_mut(); 64];
        // SAFETY: librdkafka fills in `count` messages, each of which is destroyed once, after it is copied.
        unsafe {
            let count =
                sys::rd_kafka_consume_batch_queue(self.0.as_ptr(), 0, messages.as_mut_ptr(), messages.len());
            taken.extend(messages[..count.max(0) as usize].iter().map(|&message| {
                let taken = match (*message).err {
                    OK => {
                        let ms = sys::rd_kafka_message_timestamp(message, ptr::null_mut());
                        let timestamp = (ms != -1).then_some(Time(ms));
                        let copy =
                            copy(message).map_err(|code| (code, "cannot read a record's headers".into()));
                        copy.map(|fetched| Fetched { timestamp, ..fetched })
                    }
                    code => {
                        Err((code.into(), text(sys::rd_kafka_message_errstr(message)).unwrap_or_default()))
                    }
                };
                sys::rd_kafka_message_destroy(message);
                taken
            }));
        }
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        // SAFETY: this is our only reference.
        unsafe { sys::rd_kafka_queue_destroy(self.0.as_ptr()) }
    }
}

/// rdkafka's own `insert` takes only UTF-8 names.
pub fn owned_headers(record: &Record) -> OwnedHeaders {
    let owned = OwnedHeaders::new_with_capacity(8);
    for (name, value) in record.headers() {
        let (bytes, size) = value.map_or((ptr::null(), 0), |value| (value.as_ptr(), value.len()));
        // SAFETY: the list is alive and ours alone, and librdkafka copies both slices.
        unsafe {
            sys::rd_kafka_header_add(
                native(&owned),
                name.as_ptr().cast(),
                name.len() as isize,
                bytes.cast(),
                size as isize,
            );
        }
    }
    owned
}

/// A `&BorrowedHeaders` is rdkafka's name for the pointer to the native list.
fn native(headers: &OwnedHeaders) -> *mut sys::rd_kafka_headers_t {
    ptr::from_ref(headers.as_borrowed()).cast_mut().cast()
}

/// # Safety
/// `string` is null or a C string.
pub(super) unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rdkafka::consumer::{BaseConsumer, Consumer};
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
    use rdkafka::{ClientConfig, Offset, TopicPartitionList};

    use super::*;

    #[test]
    fn headers_pass_through_librdkafka_byte_for_byte() {
        let odd: [Header; 4] =
            [(b"a\0b", None), (b"\xff\xfe", Some(b"")), (b"", Some(b"\0")), (b"a\0b", Some(&[7; 300]))];
        let mut record = Record::new(Some(b"key"), None, 0);
        record.extend(odd);
        let (cluster, patience) = (MockCluster::new(1).unwrap(), Duration::from_secs(60));
        cluster.create_topic("odd", 1, 1).unwrap();
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", cluster.bootstrap_servers());
        let producer: BaseProducer = config.create().unwrap();
        producer.send(BaseRecord::<_, ()>::to("odd").key("key").headers(owned_headers(&record))).unwrap();
        producer.flush(patience).unwrap();
        let consumer: BaseConsumer = config.set("group.id", "odd").create().unwrap();
        let mut start = TopicPartitionList::new();
        start.add_partition_offset("odd", 0, Offset::Beginning).unwrap();
        consumer.assign(&start).unwrap();
        let message = consumer.poll(patience).unwrap().unwrap();
        assert_eq!(fetched(&message).unwrap().record, record, "is KNOWN_RELEASE the pinned one?");

        // SAFETY: the message is alive.
        let public = unsafe { super::record(message.ptr(), false) }.unwrap();
        let cut = odd.map(|(name, value)| (name.strip_suffix(b"\0b").unwrap_or(name), value));
        assert_eq!((public.key(), public.value()), (record.key(), None));
        assert_eq!(public.headers().collect::<Vec<_>>(), cut);
    }
}
