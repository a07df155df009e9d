//! A story as `trace --json` prints it.

use std::fmt;

use serde::Serialize;
use utoipa::ToSchema;

use crate::protocol::time::Time;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Story {
    /// In time order.
    pub events: Vec<Event>,
    /// Where it is, or how it ended, for each group. Each is the last event of a trip.
    pub now: Vec<Event>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
#[schema(as = StoryEvent)]
pub struct Event {
    pub time: Time,
    #[schema(value_type = String)]
    pub event: Kind,
    /// No record says so.
    pub inferred: bool,
    pub origin: Option<String>,
    pub group: Option<String>,
    /// For a person.
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    /// The application's for a failure, and the operator's for what an operator did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redrive: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// False if a token or a proxy has proven that name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub typed: Option<bool>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Place {
    pub topic: String,
    pub partition: usize,
    pub offset: i64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} partition {} offset {}", self.topic, self.partition, self.offset)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Kind {
    #[default]
    Failed,
    Scheduled,
    Waiting,
    Held,
    Throttled,
    Deferred,
    Delivered,
    /// It has left its tier, and where it went is not known.
    Left,
    Died,
    Redriven,
    InDoubt,
    Discarded,
    Armed,
    Replaced,
    Cancelled,
    /// A cancel that found no live timer.
    Missed,
    Refused,
    Fired,
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> &'static str {
        match kind {
            Kind::Failed => "failed",
            Kind::Scheduled => "scheduled",
            Kind::Waiting => "waiting",
            Kind::Held => "held",
            Kind::Throttled => "throttled",
            Kind::Deferred => "deferred",
            Kind::Delivered => "delivered",
            Kind::Left => "left",
            Kind::Died => "died",
            Kind::Redriven => "redriven",
            Kind::InDoubt => "in_doubt",
            Kind::Discarded => "discarded",
            Kind::Armed => "armed",
            Kind::Replaced => "replaced",
            Kind::Cancelled => "cancelled",
            Kind::Missed => "cancel_missed",
            Kind::Refused => "refused",
            Kind::Fired => "fired",
        }
    }
}
