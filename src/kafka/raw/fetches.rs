//! The records of a consumer's partitions in a queue of their own. rdkafka's poll does not say which
//! partition an error is about.

use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};
use std::thread::Thread;
use std::time::Duration;

use rdkafka::client::NativeClient;
use rdkafka_sys as sys;

use super::records::{Taken, copy, layout_is_known, text};

pub struct Fetches {
    queue: NonNull<sys::rd_kafka_queue_t>,
    /// librdkafka has its address.
    _reader: Box<Thread>,
}

// SAFETY: librdkafka's queues have their own lock.
unsafe impl Send for Fetches {}

impl Fetches {
    /// `reader` is unparked when the queue is no longer empty. This must be dropped before the consumer.
    pub fn new(consumer: &NativeClient, reader: Thread) -> Fetches {
        unsafe extern "C" fn wake(_: *mut sys::rd_kafka_t, reader: *mut c_void) {
            // SAFETY: the callback is taken off before its thread handle is dropped.
            unsafe { &*reader.cast::<Thread>() }.unpark();
        }
        let mut reader = Box::new(reader);
        // SAFETY: the client is live, and the queue that it returns is ours until dropped.
        unsafe {
            let queue =
                NonNull::new(sys::rd_kafka_queue_new(consumer.ptr())).expect("it aborts if out of memory");
            sys::rd_kafka_queue_cb_event_enable(
                queue.as_ptr(),
                Some(wake),
                ptr::from_mut(&mut *reader).cast(),
            );
            Fetches { queue, _reader: reader }
        }
    }

    /// Must be called before the partition is assigned.
    pub fn add(&self, consumer: &NativeClient, topic: &str, partition: i32) {
        let topic = CString::new(topic).expect("a topic's name has no NUL");
        // SAFETY: a consumer always has a queue for a partition, and our reference to it is given back once.
        unsafe {
            let own = sys::rd_kafka_queue_get_partition(consumer.ptr(), topic.as_ptr(), partition);
            sys::rd_kafka_queue_forward(own, self.queue.as_ptr());
            sys::rd_kafka_queue_destroy(own);
        }
    }

    /// The next record or error, with its partition. Does not wait.
    pub fn poll(&self) -> Option<(usize, Taken)> {
        // SAFETY: each event is destroyed once, after what it holds has been copied.
        unsafe {
            loop {
                let event = NonNull::new(sys::rd_kafka_queue_poll(self.queue.as_ptr(), 0))?.as_ptr();
                let found = match sys::rd_kafka_event_type(event) {
                    sys::RD_KAFKA_EVENT_FETCH => {
                        sys::rd_kafka_event_message_next(event).as_ref().map(|message| {
                            (message.partition, copy(message).map_err(|code| (code, code.to_string())))
                        })
                    }
                    _ => sys::rd_kafka_event_topic_partition(event).as_mut().map(|place| {
                        let reason = text(sys::rd_kafka_event_error_string(event)).unwrap_or_default();
                        let error = (place.partition, Err((place.err.into(), reason)));
                        sys::rd_kafka_topic_partition_destroy(place);
                        error
                    }),
                };
                sys::rd_kafka_event_destroy(event);
                if let Some((partition, taken)) = found {
                    return Some((partition as usize, taken));
                }
            }
        }
    }
}

/// Changes what a running consumer's next fetches wait for, which librdkafka has no call for. With a release whose
/// source has not been read for this, nothing changes.
pub fn set_fetch_wait(consumer: &NativeClient, wait: Duration, bytes: usize) {
    let mut properties = [(c"fetch.wait.max.ms", wait.as_millis() as usize), (c"fetch.min.bytes", bytes)];
    // In between, a fetch must not wait long for many bytes.
    if bytes == 1 {
        properties.reverse();
    }
    for (name, value) in properties.into_iter().filter(|_| layout_is_known()) {
        let value = CString::new(value.to_string()).expect("a number has no NUL");
        // SAFETY: librdkafka calls a client's configuration read-only, but in this release setting either of these
        // stores one aligned `int` and a flag, and frees nothing. Its threads read the `int` without a lock, so in
        // C's terms this is a data race. They do so only as they build a fetch, for which either value will do.
        unsafe {
            let live = sys::rd_kafka_conf(consumer.ptr()).cast_mut();
            sys::rd_kafka_conf_set(live, name.as_ptr(), value.as_ptr(), ptr::null_mut(), 0);
        }
    }
}

impl Drop for Fetches {
    fn drop(&mut self) {
        // SAFETY: this is our only reference. librdkafka calls the callback under the lock that these take.
        unsafe {
            sys::rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), None, ptr::null_mut());
            sys::rd_kafka_queue_destroy(self.queue.as_ptr());
        }
    }
}
