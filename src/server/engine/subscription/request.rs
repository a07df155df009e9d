//! The headers of a call: a CloudEvent in binary mode, signed as Standard Webhooks has it.
//!
//! A record chooses only names that start with `ce-` or `kafka-header-`, and those of [`PLAIN`]. All else of it is percent-encoded.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};
use ring::hmac;

use super::identity::{Identity, Read};
use crate::protocol::headers::Name;
use crate::protocol::time::Time;
use crate::server::engine::config::Service;

const MAX_HEADERS: usize = 1000;
/// Of a record's key and headers together, before they are encoded.
const MAX_BYTES: usize = 64 * 1024;
/// These keep their name and their value, if that is printable ASCII.
const PLAIN: [&str; 3] = ["content-type", "traceparent", "tracestate"];
/// What CloudEvents encodes in a value, beside all that is not ASCII.
const IN_VALUE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');
const IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// A header's name, checked by the compiler and not on each call.
macro_rules! name {
    ($text:literal) => {
        const { HeaderName::from_static($text) }
    };
}

/// The error is the reason for the record's dead letter.
pub fn headers(read: &Read<'_>, retry_count: u64, service: &Service, now: Time) -> Result<HeaderMap, String> {
    let (record, Identity { id, partition, offset, timestamp }) = (read.record, read.identity());
    let mut headers = own_headers(read)?;
    let is_structured =
        headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/cloudevents"));
    let own_id = encoded(id.as_bytes());
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/octet-stream"));
    // A structured event has its attributes in its body.
    if !is_structured {
        let time = timestamp.filter(|time| time.is_in_calendar());
        let attributes = [
            (name!("ce-specversion"), Some(HeaderValue::from_static("1.0"))),
            (name!("ce-id"), Some(own_id.clone())),
            (name!("ce-source"), Some(encoded(["/topics/", read.origin].concat().as_bytes()))),
            (name!("ce-type"), Some(HeaderValue::from_static("kafka.record"))),
            (name!("ce-time"), time.map(|time| encoded(time.to_string().as_bytes()))),
        ];
        for (name, value) in attributes.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            headers.entry(name).or_insert(value);
        }
    }

    let (body, seconds) = (record.value().unwrap_or_default(), now.0 / 1000);
    let ours = [
        (name!("kafka-topic"), Some(encoded(read.origin.as_bytes()))),
        (name!("kafka-partition"), partition.map(Into::into)),
        (name!("kafka-offset"), offset.map(Into::into)),
        (name!("kafka-key"), record.key().map(encoded)),
        (name!("kafka-tombstone"), record.value().is_none().then(|| HeaderValue::from_static("true"))),
        (name!("retry-count"), Some(retry_count.into())),
        (name!("webhook-id"), Some(own_id)),
        (name!("webhook-timestamp"), Some(seconds.into())),
        (name!("webhook-signature"), signatures(&service.keys, &id, seconds, body)),
    ];
    headers.extend(ours.into_iter().filter_map(|(name, value)| Some((name, value?))));
    // Some servers refuse a POST without it, even an empty one.
    headers.insert(CONTENT_LENGTH, body.len().into());
    headers.extend(service.headers.clone());
    Ok(headers)
}

/// The record's headers, less those of its trips through the router.
fn own_headers(read: &Read<'_>) -> Result<HeaderMap, String> {
    let is_own = |name| Name::of(name).is_none_or(|name| [Name::BusinessId, Name::ExpiresAt].contains(&name));
    let own = || {
        read.record
            .headers()
            .filter(|(name, _)| is_own(name))
            .map(|(name, it)| (name, it.unwrap_or_default()))
    };
    let bytes = own().map(|(name, value)| name.len() + value.len()).sum::<usize>()
        + read.record.key().map_or(0, <[u8]>::len);
    if bytes > MAX_BYTES || own().count() > MAX_HEADERS {
        let limits = format!("{MAX_HEADERS} headers, or {} KiB with its key", MAX_BYTES / 1024);
        return Err(format!("the record's headers are past a request's limit of {limits}"));
    }
    let mut headers = HeaderMap::with_capacity(24);
    for (name, value) in own() {
        // Many servers and proxies drop a header that has an underscore in its name.
        let name: Vec<u8> =
            name.iter().map(|&it| if it == b'_' { b'-' } else { it.to_ascii_lowercase() }).collect();
        let text = value.trim_ascii();
        let is_printable = !text.is_empty() && text.iter().all(|byte| (b' '..=b'~').contains(byte));
        let invalid = |_| "a header's name is too long for a request".to_owned();
        if PLAIN.iter().any(|plain| plain.as_bytes() == name) && is_printable {
            let value = HeaderValue::from_bytes(text).expect("it is printable");
            headers.insert(HeaderName::from_bytes(&name).map_err(invalid)?, value);
        } else if name.strip_prefix(b"ce-").is_some_and(is_attribute) && !value.is_empty() {
            headers.insert(HeaderName::from_bytes(&name).map_err(invalid)?, encoded(value));
        } else {
            let name = format!("kafka-header-{}", percent_encode(&name, IN_NAME));
            headers.append(HeaderName::try_from(name).map_err(invalid)?, encoded(value));
        }
    }
    Ok(headers)
}

/// Binary mode has the data in the body, and its type in `content-type`.
fn is_attribute(name: &[u8]) -> bool {
    !name.is_empty()
        && name.iter().all(u8::is_ascii_alphanumeric)
        && name != b"data"
        && name != b"datacontenttype"
}

fn encoded(bytes: &[u8]) -> HeaderValue {
    HeaderValue::from_str(&Cow::from(percent_encode(bytes, IN_VALUE))).expect("it is printable")
}

fn signatures(keys: &[Vec<u8>], id: &str, seconds: i64, body: &[u8]) -> Option<HeaderValue> {
    let sign = |key: &Vec<u8>| {
        let mut signed = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
        signed.update(format!("{id}.{seconds}.").as_bytes());
        signed.update(body);
        format!("v1,{}", STANDARD.encode(signed.sign()))
    };
    let all = keys.iter().map(sign).reduce(|first, second| format!("{first} {second}"))?;
    Some(all.try_into().expect("it is printable"))
}
