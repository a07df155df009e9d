//! The few facts about a record that lists show and filters look at.

use serde::Serialize;
use utoipa::ToSchema;

use super::db::short;
use crate::protocol::headers::{Contract, Name, foreign, value};
use crate::protocol::record::Record;
use crate::server::ops::mask::Mask;
use crate::server::ops::readable::{framed_line, hex_key, number_key};
use crate::server::ops::schemas::Schemas;

/// How much of a key or a header a summary shows.
const PREVIEW: usize = 1024;

/// What a record's headers say, in the router's words or a framework's. The text is a preview.
#[derive(Serialize, ToSchema)]
pub struct Summary {
    pub origin: Option<String>,
    pub group: Option<String>,
    pub cause: Option<String>,
    pub exception: String,
    pub reason: Option<String>,
    pub detail: Option<String>,
    pub business_id: Option<String>,
    pub key: Option<String>,
    pub retry_count: Option<u64>,
}

impl Summary {
    pub fn of(record: &Record) -> Summary {
        Summary::decoded(record, &Schemas::new(None))
    }

    pub fn shown(record: &Record, mask: Mask<'_>, schemas: &Schemas) -> Summary {
        let shown = Summary::decoded(&mask.without_value(record, schemas), schemas);
        let [reason, detail] = [shown.reason, shown.detail].map(|text| text.filter(|_| !mask.is_strict));
        let exception = if mask.is_set() { Summary::of(record).exception } else { shown.exception };
        Summary { exception, reason, detail, ..shown }
    }

    fn decoded(record: &Record, schemas: &Schemas) -> Summary {
        let foreign = foreign::translate(record);
        let headers = Contract::of(foreign.as_ref().map_or(record, |foreign| &foreign.record));
        let text = |name| headers.bytes(name).map(<[u8]>::trim_ascii).map(preview);
        let (cause, reason) = (text(Name::DeadLetterCause), text(Name::FailureReason));
        Summary {
            origin: headers.owner().map(preview),
            group: text(Name::OriginGroup),
            exception: headers
                .exception()
                .unwrap_or_else(|| format!("({})", cause.as_deref().unwrap_or("none"))),
            cause,
            reason,
            detail: text(Name::DeadLetterDetail),
            business_id: text(Name::BusinessId),
            key: record.key().map(|key| match (framed_line(key, schemas), number_key(key)) {
                (Some(Ok(line)), _) | (Some(Err(line)), None) => preview(line.as_bytes()),
                (_, Some(number)) => number.to_string(),
                (None, None) => preview(hex_key(key).as_ref().map_or(key, String::as_bytes)),
            }),
            retry_count: headers.read(Name::RetryCount, value::count).ok().flatten(),
        }
    }

    /// The archive's columns that are made from it.
    pub(super) fn columns(&self) -> [(&'static str, Vec<u8>); 5] {
        let text = |text: &Option<String>| short(text.as_deref().unwrap_or_default().as_bytes());
        let reason = [&self.reason, &self.detail].map(|it| it.as_deref().unwrap_or_default()).join("\n");
        [
            ("origin", text(&self.origin)),
            ("origin_group", text(&self.group)),
            ("cause", text(&self.cause)),
            ("exception", short(self.exception.as_bytes())),
            ("lowercase_reason", reason.to_lowercase().into()),
        ]
    }

    /// The application's reason, or else the router's.
    pub fn why(&self) -> &str {
        self.reason.as_deref().or(self.detail.as_deref()).unwrap_or_default()
    }
}

pub fn preview(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(PREVIEW)]).into_owned()
}
