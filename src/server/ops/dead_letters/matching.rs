//! The SQL that selects the letters of a filter or a search.

use anyhow::ensure;
use sea_query::{Condition, Expr, ExprTrait, Func, Order, SelectStatement};
use sqlx::Row;

use super::archive::{Cursor, Order::*};
use super::db::{BATCH, col, select, short, text};
use super::letter::{SENDING, State};
use super::links::after_redrive;
use super::{Archive, DeadLetter, Filter, States, TimeBound};
use crate::protocol::headers::{Cause, Name};
use crate::protocol::record::Record;
use crate::server::ops::search::{Header, KeyText, Search};
use crate::server::ops::view::View;

/// A statement can name only so many.
const MAX_LISTED: usize = 10_000;

impl Archive {
    pub(super) fn conditions(&mut self, filter: &Filter) -> anyhow::Result<Condition> {
        ensure!(filter.ids.len() <= MAX_LISTED, "more than {MAX_LISTED} ids are given, which is the limit");
        let equal = |name, text: &Option<String>| Some(col(name).eq(short(text.as_ref()?.trim().as_bytes())));
        let view = self.view.for_seeking(&filter.sought())?;
        let conditions = [
            self.is_within(&view)?,
            (filter.state == Some(States::NotErased)).then(|| has_state(State::Erased).not()),
            filter.no_reason.then(|| col("exception").is_in(without_reason())),
            filter.key_or_id.as_ref().map(|text| self.has_key_or_id(&KeyText::new(text))).transpose()?,
            filter.state.unwrap_or(States::Open).one().map(has_state),
            equal("origin", &filter.origin),
            equal("origin_group", &filter.group),
            equal("cause", &filter.cause),
            equal("exception", &filter.exception),
            equal("business_id", &filter.business_id),
            filter.key.as_ref().map(|key| self.has_key(&KeyText::new(key))).transpose()?,
            filter.since.map(|TimeBound(time)| col("died_at").gte(time.0)),
            filter.until.map(|TimeBound(time)| col("died_at").lt(time.0)),
            filter.up_to.map(|id| col("id").lte(id)),
            filter.before.map(died_before),
            filter.id.map(|id| col("id").eq(id)),
            (!filter.ids.is_empty()).then(|| col("id").is_in(filter.ids.iter().copied())),
            filter.preview.map(is_selected),
            filter
                .after_redrive
                .map(|redrive| col("id").in_subquery(ids("retry_links", after_redrive(redrive)))),
            filter.reason.as_ref().map(|text| contains("lowercase_reason", text.to_lowercase().as_bytes())),
        ];
        let all = conditions.into_iter().fold(Condition::all(), Condition::add_option);
        if filter.headers.is_empty() {
            return Ok(all);
        }
        let all =
            filter.headers.iter().fold(all, |all, Header(name, value)| all.add(may_have_header(name, value)));
        let (mut cursor, mut false_hits) = (Cursor::new(all.clone(), OldestFirst, usize::MAX), Vec::new());
        while let Some(letters) = self.next(&mut cursor)? {
            let lacks =
                |letter: &&DeadLetter| !filter.headers.iter().all(|header| header.is_in(&letter.record));
            false_hits.extend(letters.iter().filter(lacks).map(|letter| letter.id));
            ensure!(
                false_hits.len() <= MAX_LISTED,
                "more than {MAX_LISTED} letters have that name and value outside a header; add another filter"
            );
        }
        Ok(all.add(col("id").is_not_in(false_hits)))
    }

    /// Shows `found` the letters that match, newest first, for as long as it asks for more.
    pub fn find(
        &mut self,
        search: &Search,
        mut found: impl FnMut(&DeadLetter) -> bool,
    ) -> anyhow::Result<()> {
        // They let through a little more than matches.
        let conditions = [
            search.either.as_ref().map(|it| self.has_key_or_id(it)).transpose()?,
            search.key.as_ref().map(|key| self.has_key(key)).transpose()?,
            search.business_id.as_deref().map(has_id),
            search.timer.as_ref().map(|id| record_has(id.trim().as_bytes())),
        ];
        let all = conditions.into_iter().fold(Condition::all(), Condition::add_option);
        let all =
            search.headers.iter().fold(all, |all, Header(name, value)| all.add(may_have_header(name, value)));
        let (mut cursor, schemas) = (Cursor::new(all, NewestFirst, usize::MAX), self.schemas.clone());
        let view = self.view.for_seeking(&search.sought())?;
        let is_it = |it: &&DeadLetter| {
            search.matches(&it.record, &schemas) && view.finds(search, &it.record, &it.origin(), &schemas)
        };
        while let Some(letters) = self.next(&mut cursor)?
            && letters.iter().filter(is_it).all(&mut found)
        {}
        Ok(())
    }

    /// `None` for a view of everything. A glob is not SQL, so the origins that it matches are listed.
    fn is_within(&mut self, view: &View) -> anyhow::Result<Option<Expr>> {
        if view.rights.sees_all() {
            return Ok(None);
        }
        let mut origins = self.distinct("origin", Condition::all())?;
        origins.retain(|origin| view.rights.sees(origin));
        ensure!(origins.len() <= MAX_LISTED, "your origins are more than {MAX_LISTED}, which is the limit");
        Ok(Some(col("origin").is_in(origins)))
    }

    /// The values of a column among the letters that meet the conditions, whatever the view.
    pub(super) fn distinct(
        &mut self,
        column: &'static str,
        conditions: Condition,
    ) -> anyhow::Result<Vec<String>> {
        let rows = self.db.rows(select("dead_letters", [column]).distinct().cond_where(conditions))?;
        rows.iter().map(|row| text(row, 0)).collect()
    }

    fn has_key_or_id(&mut self, sought: &KeyText) -> anyhow::Result<Expr> {
        let name = Name::BusinessId.as_str().as_bytes();
        let by_id = match self.view.strictest_mask().header(name, sought.text.as_bytes()) {
            Some(_) => self.where_not_hidden(has_id(&sought.text))?,
            None => has_id(&sought.text),
        };
        Ok(self.has_key(sought)?.or(by_id))
    }

    /// For a condition on what is masked: it holds only for the origins that the caller operates.
    fn where_not_hidden(&mut self, condition: Expr) -> anyhow::Result<Expr> {
        if !self.view.strictest_mask().is_strict {
            return Ok(condition);
        }
        Ok(self.is_within(&self.view.as_operator())?.into_iter().fold(condition, Expr::and))
    }

    /// With a registry, this decodes every key that may be in Confluent's wire format.
    fn has_key(&mut self, key: &KeyText) -> anyhow::Result<Expr> {
        let (mut forms, mut last) = (Vec::from_iter(key.forms.iter().map(|form| short(form))), vec![0]);
        loop {
            let mut next = select("dead_letters", ["record_key"]);
            next.distinct()
                .and_where(col("record_key").gt(last.clone()).and(col("record_key").lt(vec![1_u8])));
            let rows = self.db.rows(next.order_by("record_key", Order::Asc).limit(BATCH as u64))?;
            for row in &rows {
                last = row.try_get(0)?;
                forms
                    .extend((forms.len() < MAX_LISTED && key.is(&last, &self.schemas)).then(|| last.clone()));
            }
            // Without a registry, a few are enough to learn that there are such keys.
            if rows.len() < BATCH || !self.schemas.has_registry() {
                break;
            }
        }
        self.uncompared = key.note();
        let mask = self.view.strictest_mask();
        let (shown, hidden): (Vec<_>, Vec<_>) =
            forms.into_iter().partition(|form| mask.key(form, &self.schemas).is_none());
        let is_shown = col("record_key").is_in(shown);
        Ok(if hidden.is_empty() {
            is_shown
        } else {
            is_shown.or(self.where_not_hidden(col("record_key").is_in(hidden))?)
        })
    }
}

pub(super) fn is_selected(selection: i64) -> Expr {
    col("id").in_subquery(ids("retry_selected", col("selection").eq(selection)))
}

fn has_id(text: &str) -> Expr {
    col("business_id").eq(short(text.trim().as_bytes()))
}

/// What a summary has in place of an exception.
fn without_reason() -> impl Iterator<Item = String> {
    Cause::ALL.map(Cause::as_str).into_iter().chain(["none"]).map(|cause| format!("({cause})"))
}

/// One that is on its way counts as in doubt, because its process may have just crashed.
fn has_state(state: State) -> Expr {
    col("state").is_in([state as i64].into_iter().chain((state == State::InDoubt).then_some(SENDING)))
}

/// The letters that follow this one, newest first. If it is gone, those with a lower id.
fn died_before(id: i64) -> Expr {
    let died = || Expr::from(select("dead_letters", ["died_at"]).and_where(col("id").eq(id)).take());
    let no_later = col("died_at").lte(Func::coalesce([died(), i64::MAX.into()]));
    no_later.and(col("id").lt(id).or(col("died_at").lt(died())))
}

fn may_have_header(name: &str, value: &str) -> Expr {
    // A header is stored as a key and a value are.
    let header = Record::new(Some(name.as_bytes()), Some(value.as_bytes()), 0);
    record_has(header.as_bytes())
}

fn record_has(bytes: &[u8]) -> Expr {
    let own = Expr::col(("records", "id")).equals(("dead_letters", "id"));
    Expr::exists(ids("records", own.and(contains("record", bytes))))
}

fn ids(table: &'static str, which: Expr) -> SelectStatement {
    select(table, ["id"]).and_where(which).take()
}

fn contains(column: &'static str, bytes: &[u8]) -> Expr {
    Func::cust("instr").arg(col(column)).arg(bytes).gt(0_i64)
}
