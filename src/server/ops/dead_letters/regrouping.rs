//! A migration that makes each letter's summary again from its record, so that old letters are grouped as new ones are.

use std::collections::BTreeMap;

use sea_query::{Expr, ExprTrait, Order, Query};
use sqlx::Row;

use super::Summary;
use super::db::{BATCH, BATCH_BYTES, Db, col, select};
use crate::protocol::record::Record;

pub fn regroup(db: &mut Db) -> anyhow::Result<()> {
    // Where this runs in a transaction, an earlier release stores nothing meanwhile.
    db.take_write_lock()?;
    let mut last = 0;
    loop {
        let mut sizes = select("dead_letters", ["id", "size"]);
        let page =
            db.rows(sizes.and_where(col("id").gt(last)).order_by("id", Order::Asc).limit(BATCH as u64))?;
        let (first, mut bytes) = (last + 1, 0);
        for row in page {
            last = row.try_get(0)?;
            bytes += row.try_get::<i64, _>(1)? as usize;
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        if last < first {
            return Ok(());
        }
        regroup_between(db, first, last)?;
    }
}

fn regroup_between(db: &mut Db, first: i64, last: i64) -> anyhow::Result<()> {
    let names = Summary::of(&Record::new(None, None, 0)).columns().map(|(name, _)| name);
    let mut query = select("dead_letters", names);
    query
        .column(("records", "id"))
        .column("record")
        .and_where(Expr::col(("records", "id")).between(first, last));
    query.inner_join("records", Expr::col(("records", "id")).equals(("dead_letters", "id")));
    let mut changes = BTreeMap::<_, Vec<i64>>::new();
    for row in db.rows(&query)? {
        // A damaged letter is reported when it is read, and must not keep the others shut.
        let Some(record) = Record::from_bytes(row.try_get(names.len() + 1)?) else { continue };
        for (index, column) in Summary::of(&record).columns().into_iter().enumerate() {
            if row.try_get::<Vec<u8>, _>(index)? != column.1 {
                changes.entry(column).or_default().push(row.try_get(names.len())?);
            }
        }
    }
    for ((name, value), ids) in changes {
        db.rows(Query::update().table("dead_letters").value(name, value).and_where(col("id").is_in(ids)))?;
    }
    Ok(())
}
