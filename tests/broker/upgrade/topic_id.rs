//! Asks the broker for a topic's id, which rdkafka has no safe call for.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};

use rdkafka::bindings::*;
use rdkafka::producer::Producer;

use crate::support::*;

/// As release 87859e8 stores it.
pub fn topic_id(deployment: &Deployment, topic: &str) -> String {
    let (client, name) = (deployment.writer.0.client().native_ptr(), CString::new(topic).unwrap());
    // SAFETY: the client outlives the call, the answer is checked before it is read, and all that is
    // made here is destroyed once, after its last use.
    unsafe {
        let queue = rd_kafka_queue_new(client);
        let topics = rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        rd_kafka_DescribeTopics(client, topics, std::ptr::null(), queue);
        // The request has a time limit of its own, after which the event is an error.
        let (event, mut count) = (rd_kafka_queue_poll(queue, -1), 0);
        let found =
            rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event), &mut count);
        assert!(count == 1 && rd_kafka_TopicDescription_error(*found).is_null(), "cannot describe {topic}");
        let id = CStr::from_ptr(rd_kafka_Uuid_base64str(rd_kafka_TopicDescription_topic_id(*found)));
        let id = id.to_str().unwrap().to_owned();
        rd_kafka_event_destroy(event);
        rd_kafka_TopicCollection_destroy(topics);
        rd_kafka_queue_destroy(queue);
        id
    }
}
