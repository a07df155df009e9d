//! Which letter a redriven one became when it died again.

use sea_query::{Expr, ExprTrait, Order};
use sqlx::Row;

use super::db::{BATCH, Db, col, select, text};
use super::letter::Links;
use super::{Archive, DeadLetter};
use crate::protocol::redrive::RedriveMark;

impl DeadLetter {
    fn was_sent_by(&self, archive: &str, redrive: i64) -> bool {
        self.history
            .iter()
            .any(|event| (event.archive.as_deref(), event.redrive) == (Some(archive), Some(redrive)))
    }
}

impl Archive {
    /// The marks are compared with the histories, so the links hold in an archive that was imported, too.
    pub fn links(&mut self, letter: &DeadLetter) -> anyhow::Result<Links> {
        let mut links = Links::default();
        if let Some(mark) = RedriveMark::of(&letter.record) {
            let earlier = self.db.load(&[mark.letter])?.pop();
            links.redriven_from =
                earlier.filter(|it| it.was_sent_by(mark.archive, mark.redrive)).map(|it| it.id);
        }
        let mut later = select("retry_links", ["id", "archive_id", "redrive"]);
        later.and_where(col("earlier").eq(letter.id)).order_by("id", Order::Asc).limit(BATCH as u64);
        for row in self.db.rows(&later)? {
            if letter.was_sent_by(&text(&row, 1)?, row.try_get(2)?) {
                links.died_again_as.push(row.try_get(0)?);
            }
        }
        Ok(links)
    }

    /// How many of the letters that a redrive sent have died again.
    pub(super) fn died_again(&mut self, redrive: i64) -> anyhow::Result<u64> {
        let mut query = select("retry_links", []);
        Ok(self.db.numbers(query.expr(col("earlier").count_distinct()).and_where(after_redrive(redrive)))?[0]
            as u64)
    }
}

impl Db {
    /// Of letters that are being added, each with its id.
    pub(super) fn link<'a>(
        &mut self,
        letters: impl Iterator<Item = (i64, &'a DeadLetter)>,
    ) -> anyhow::Result<()> {
        let rows = letters.filter_map(|(id, letter)| {
            let mark = RedriveMark::of(&letter.record)?;
            Some([
                ("id", id.into()),
                ("archive_id", mark.archive.into()),
                ("redrive", mark.redrive.into()),
                ("earlier", mark.letter.into()),
            ])
        });
        self.insert("retry_links", rows)
    }
}

/// The links of one of this archive's redrives.
pub(super) fn after_redrive(redrive: i64) -> Expr {
    col("redrive")
        .eq(redrive)
        .and(Expr::col(("retry_links", "archive_id")).in_subquery(select("retry_archive", ["archive_id"])))
}
