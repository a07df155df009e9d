//! What only the router needs: offsets in transactions, admin requests, and the names of properties.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ptr;
use std::time::Duration;

use rdkafka::client::NativeClient;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;
use rdkafka::{ClientConfig, TopicPartitionList};
use rdkafka_sys::{self as sys, RDKafkaErrorCode};

use super::records::text;

/// A consumer's member id and generation. rdkafka's own type hides both.
pub struct GroupMetadata(ptr::NonNull<sys::rd_kafka_consumer_group_metadata_t>);

// SAFETY: it is a private copy, which librdkafka only reads.
unsafe impl Send for GroupMetadata {}

impl GroupMetadata {
    /// `None` unless it is a member: a broker takes offsets with no member id or generation from anyone.
    pub fn of(consumer: &NativeClient) -> Option<GroupMetadata> {
        // SAFETY: the client is live, and the copy that it returns is ours until dropped.
        unsafe {
            let copy =
                GroupMetadata(ptr::NonNull::new(sys::rd_kafka_consumer_group_metadata(consumer.ptr()))?);
            let member = text(sys::rd_kafka_consumer_group_metadata_member_id(copy.0.as_ptr()))?;
            (sys::rd_kafka_consumer_group_metadata_generation_id(copy.0.as_ptr()) > 0 && !member.is_empty())
                .then_some(copy)
        }
    }

    pub fn send_offsets(
        &self,
        producer: &NativeClient,
        list: &TopicPartitionList,
        timeout: Duration,
    ) -> Result<(), RDKafkaErrorCode> {
        // SAFETY: all three are alive for the call; the error is null, or ours to destroy.
        unsafe {
            let error = sys::rd_kafka_send_offsets_to_transaction(
                producer.ptr(),
                list.ptr(),
                self.0.as_ptr(),
                timeout.as_millis() as i32,
            );
            let code = sys::rd_kafka_error_code(error);
            sys::rd_kafka_error_destroy(error);
            if error.is_null() { Ok(()) } else { Err(code.into()) }
        }
    }
}

impl Drop for GroupMetadata {
    fn drop(&mut self) {
        // SAFETY: this is the only reference.
        unsafe { sys::rd_kafka_consumer_group_metadata_destroy(self.0.as_ptr()) }
    }
}

/// The log's first offset as the last fetch reported it.
pub fn log_start(consumer: &NativeClient, topic: &str, partition: i32) -> Option<i64> {
    let topic = CString::new(topic).ok()?;
    let (mut low, mut high) = (-1, -1);
    // SAFETY: every pointer is valid for the call.
    unsafe {
        sys::rd_kafka_get_watermark_offsets(consumer.ptr(), topic.as_ptr(), partition, &mut low, &mut high)
    };
    (low >= 0).then_some(low)
}

/// Makes an admin request, and reads its answer.
///
/// # Safety
/// `request` sends one admin request whose answer goes to the queue it is given, and `read` keeps
/// no pointer into that answer.
unsafe fn ask<T>(
    client: &NativeClient,
    timeout: Duration,
    request: impl FnOnce(*mut sys::rd_kafka_queue_t),
    read: impl FnOnce(*mut sys::rd_kafka_event_t) -> Result<T, String>,
) -> Result<T, String> {
    // SAFETY: the queue and the event are each destroyed once, after their last use.
    unsafe {
        let queue = sys::rd_kafka_queue_new(client.ptr());
        request(queue);
        let event = sys::rd_kafka_queue_poll(queue, timeout.as_millis() as i32);
        let answer = if event.is_null() {
            Err("the broker did not answer".to_owned())
        } else if sys::rd_kafka_event_error(event) != OK {
            Err(text(sys::rd_kafka_event_error_string(event)).unwrap_or_default())
        } else {
            read(event)
        };
        sys::rd_kafka_event_destroy(event);
        sys::rd_kafka_queue_destroy(queue);
        answer
    }
}

fn c_string(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|error| error.to_string())
}

/// Changes some of a topic's settings. rdkafka's `alter_configs` would reset all the others.
pub fn alter_topic(
    client: &NativeClient,
    topic: &str,
    changes: &[(&str, &str)],
    timeout: Duration,
) -> Result<(), String> {
    let topic = c_string(topic)?;
    let changes = changes.iter().map(|(key, value)| Ok((c_string(key)?, c_string(value)?)));
    let changes = changes.collect::<Result<Vec<_>, String>>()?;
    // SAFETY: librdkafka copies the resource, which is then destroyed; the result's text is copied.
    unsafe {
        let request = |queue| {
            let mut resource = sys::rd_kafka_ConfigResource_new(
                sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC,
                topic.as_ptr(),
            );
            for (key, value) in &changes {
                let set = sys::rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
                sys::rd_kafka_error_destroy(sys::rd_kafka_ConfigResource_add_incremental_config(
                    resource,
                    key.as_ptr(),
                    set,
                    value.as_ptr(),
                ));
            }
            sys::rd_kafka_IncrementalAlterConfigs(client.ptr(), &mut resource, 1, ptr::null(), queue);
            sys::rd_kafka_ConfigResource_destroy(resource);
        };
        ask(client, timeout, request, |event| {
            let mut count = 0;
            let result = sys::rd_kafka_event_IncrementalAlterConfigs_result(event);
            let resources = sys::rd_kafka_IncrementalAlterConfigs_result_resources(result, &mut count);
            (0..count)
                .find_map(|index| text(sys::rd_kafka_ConfigResource_error_string(*resources.add(index))))
                .map_or(Ok(()), Err)
        })
    }
}

/// How many members a group has. rdkafka's `fetch_group_list` knows only classic groups.
pub fn group_members(client: &NativeClient, group: &str, timeout: Duration) -> Result<usize, String> {
    let group = c_string(group)?;
    // SAFETY: librdkafka copies the name; the descriptions are read before their event is destroyed.
    unsafe {
        let request = |queue| {
            sys::rd_kafka_DescribeConsumerGroups(client.ptr(), &mut group.as_ptr(), 1, ptr::null(), queue)
        };
        ask(client, timeout, request, |event| {
            let mut count = 0;
            let result = sys::rd_kafka_event_DescribeConsumerGroups_result(event);
            let found = sys::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
            let members = (0..count).map(|index| *found.add(index)).map(|group| {
                let code = sys::rd_kafka_error_code(sys::rd_kafka_ConsumerGroupDescription_error(group));
                match RDKafkaErrorCode::from(code) {
                    RDKafkaErrorCode::NoError => {
                        Ok(sys::rd_kafka_ConsumerGroupDescription_member_count(group))
                    }
                    RDKafkaErrorCode::GroupIdNotFound => Ok(0),
                    code => Err(code.to_string()),
                }
            });
            members.sum()
        })
    }
}

/// The id of each of these topics that exists. rdkafka's metadata has none.
pub fn topic_ids(
    client: &NativeClient,
    topics: &[&str],
    timeout: Duration,
) -> Result<BTreeMap<String, String>, String> {
    let names = topics.iter().map(|topic| c_string(topic)).collect::<Result<Vec<_>, _>>()?;
    let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: librdkafka copies the names and the collection, which is then destroyed; the
    // descriptions are copied before their event is destroyed.
    unsafe {
        let request = |queue| {
            let collection = sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            sys::rd_kafka_DescribeTopics(client.ptr(), collection, ptr::null(), queue);
            sys::rd_kafka_TopicCollection_destroy(collection);
        };
        ask(client, timeout, request, |event| {
            let mut count = 0;
            let result = sys::rd_kafka_event_DescribeTopics_result(event);
            let found = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            let described = (0..count).map(|index| *found.add(index));
            let existing = described.filter(|&topic| sys::rd_kafka_TopicDescription_error(topic).is_null());
            let ids = existing.filter_map(|topic| {
                let id = text(sys::rd_kafka_Uuid_base64str(sys::rd_kafka_TopicDescription_topic_id(topic)))?;
                Some((text(sys::rd_kafka_TopicDescription_name(topic))?, id))
            });
            Ok(ids.collect())
        })
    }
}

/// The names of librdkafka's properties, for suggesting one.
pub fn property_names() -> Vec<String> {
    // librdkafka lists only the properties that have a value, and no aliases.
    let unlisted = "bootstrap.servers linger.ms compression.type max.partition.fetch.bytes client.rack \
        sasl.mechanism sasl.username sasl.password ssl.ca.location ssl.certificate.location ssl.key.location \
        ssl.key.password group.instance.id";
    let mut names: Vec<String> = unlisted.split(' ').map(str::to_owned).collect();
    let Ok(config) = ClientConfig::new().create_native_config() else { return names };
    // SAFETY: the dump is `count` strings, names and values in turn, valid until it is freed.
    unsafe {
        let mut count = 0;
        let dump = sys::rd_kafka_conf_dump(config.ptr(), &mut count);
        names.extend((0..count).step_by(2).filter_map(|index| text(*dump.add(index))));
        sys::rd_kafka_conf_dump_free(dump, count);
    }
    names
}
