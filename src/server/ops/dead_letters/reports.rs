//! A letter as `--json` and the API show it, under a mask.

use serde::Serialize;
use utoipa::ToSchema;

use super::letter::{Event, Links, Reveal};
use super::record_json::RecordJson;
use super::{DeadLetter, State, Summary};
use crate::protocol::time::Time;
use crate::server::ops::mask::Mask;
use crate::server::ops::readable::Readable;
use crate::server::ops::schemas::Schemas;

#[derive(Serialize, ToSchema)]
pub struct ListedLetter {
    pub id: i64,
    /// When it died.
    pub time: Time,
    pub state: State,
    /// The dead-letter topic that it was copied from.
    pub topic: String,
    pub partition: i64,
    pub offset: i64,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Serialize, ToSchema)]
pub struct WholeLetter {
    #[serde(flatten)]
    pub listed: ListedLetter,
    /// Its real bytes, unless `masked` is true.
    pub record: RecordJson,
    /// Its value.
    pub shown: Readable,
    pub shown_key: Readable,
    /// Something in the record, or in a repair, is hidden.
    pub masked: bool,
    /// The letter whose redrive ended in this one.
    pub redriven_from: Option<i64>,
    pub died_again_as: Vec<i64>,
    pub history: Vec<HistoryItem>,
    /// Who has seen it without its mask.
    pub reveals: Vec<Reveal>,
}

#[derive(Serialize, ToSchema)]
pub struct HistoryItem {
    #[serde(flatten)]
    pub event: Event,
    /// The value that a repair sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_shown: Option<Readable>,
}

impl DeadLetter {
    pub fn listed(&self, mask: Mask<'_>, schemas: &Schemas) -> ListedLetter {
        let DeadLetter { id, time, partition, offset, .. } = *self;
        let summary = self.summary(mask, schemas);
        ListedLetter { id, time, state: self.state(), topic: self.topic.clone(), partition, offset, summary }
    }

    pub fn whole(&self, links: Links, mask: Mask<'_>, schemas: &Schemas) -> WholeLetter {
        let shown = mask.show(&self.record, schemas);
        let mut masked = shown.is_masked;
        let history = Vec::from_iter(self.history.iter().map(|event| {
            let sent = event.sent.as_ref().map(|sent| mask.show(&sent.into(), schemas));
            masked |= sent.as_ref().is_some_and(|sent| sent.is_masked);
            let (sent, sent_shown) = sent.map(|it| ((&it.record).into(), it.value)).unzip();
            HistoryItem { event: Event { sent, note: event.note.shown(), ..event.clone() }, sent_shown }
        }));
        WholeLetter {
            listed: self.listed(mask, schemas),
            record: (&shown.record).into(),
            shown: shown.value,
            shown_key: shown.key,
            masked,
            redriven_from: links.redriven_from,
            died_again_as: links.died_again_as,
            history,
            reveals: self.reveals.clone(),
        }
    }
}
