//! Avro's logical types, between the numbers and bytes beneath them and what a person reads.

use anyhow::{Context, Result};
use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, UuidSchema};
use apache_avro::types::Value;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use uuid::Uuid;

use super::super::decimal;
use super::super::json::{Input, Shown};

const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
const DURATION_PARTS: [&str; 3] = ["months", "days", "milliseconds"];

/// The type that a logical type is written as.
pub fn beneath(schema: &Schema) -> Option<Schema> {
    Some(match schema {
        Schema::Date | Schema::TimeMillis => Schema::Int,
        Schema::Uuid(UuidSchema::String) => Schema::String,
        Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), .. })
        | Schema::Uuid(UuidSchema::Fixed(fixed))
        | Schema::Duration(fixed) => Schema::Fixed(fixed.clone()),
        Schema::Decimal(_) | Schema::BigDecimal | Schema::Uuid(_) => Schema::Bytes,
        _ => Clock::of(schema).map(|_| Schema::Long)?,
    })
}

/// `None` if the value is to be shown as it is, like a time outside the calendar.
pub fn show(schema: &Schema, value: &Value) -> Result<Option<Shown>> {
    Ok(match (schema, value) {
        (_, Value::Int(count)) => Clock::of(schema).and_then(|clock| clock.show((*count).into())),
        (_, Value::Long(count)) => Clock::of(schema).and_then(|clock| clock.show(*count)),
        (Schema::Decimal(DecimalSchema { scale, .. }), Value::Bytes(bytes) | Value::Fixed(_, bytes)) => {
            Some(Shown::plain(decimal::show(bytes, *scale as i64).context("a decimal is too long")?))
        }
        (Schema::Uuid(_), Value::Bytes(bytes) | Value::Fixed(_, bytes)) => {
            Uuid::from_slice(bytes).ok().map(|uuid| Shown::plain(uuid.to_string()))
        }
        (Schema::Duration(_), Value::Fixed(_, bytes)) => {
            let counts = bytes.as_chunks().0.iter().map(|&count| Shown::plain(u32::from_le_bytes(count)));
            Some(Shown::Object(DURATION_PARTS.map(String::from).into_iter().zip(counts).collect()))
        }
        _ => None,
    })
}

/// `None` if the JSON is to be read as the type beneath.
pub fn read(schema: &Schema, input: &Input) -> Result<Option<Value>> {
    let uuid = || {
        let uuid = input.json.as_str().and_then(|text| Uuid::try_parse(text).ok());
        uuid.ok_or_else(|| input.expected("a UUID"))
    };
    let bytes = match schema {
        Schema::Decimal(schema) => read_decimal(schema, input)?,
        Schema::Duration(_) => read_duration(input)?,
        // The text is kept as it is, capitals and all.
        Schema::Uuid(UuidSchema::String) => return uuid().map(|_| None),
        Schema::Uuid(_) => uuid()?.as_bytes().to_vec(),
        _ => {
            let Some(clock) = Clock::of(schema).filter(|_| !input.json.is_number()) else { return Ok(None) };
            let count = clock.read(input)?;
            // Every day of the calendar, and every millisecond of a day, fits.
            let is_int = matches!(beneath(schema), Some(Schema::Int));
            return Ok(Some(if is_int { Value::Int(count as i32) } else { Value::Long(count) }));
        }
    };
    let is_fixed = matches!(beneath(schema), Some(Schema::Fixed(_)));
    Ok(Some(if is_fixed { Value::Fixed(bytes.len(), bytes) } else { Value::Bytes(bytes) }))
}

fn read_decimal(schema: &DecimalSchema, input: &Input) -> Result<Vec<u8>> {
    let DecimalSchema { precision, scale, inner } = schema;
    let given = decimal::read(input)?;
    let scaled = given.with_scale(*scale as i64);
    let bytes = decimal::unscaled(&scaled);
    let size = match inner {
        InnerDecimalSchema::Fixed(fixed) => fixed.size,
        InnerDecimalSchema::Bytes => bytes.len(),
    };
    if scaled != given || scaled.digits() > precision.get() as u64 || bytes.len() > size {
        return Err(input.expected(format!("at most {precision} digits, {scale} of them after the point")));
    }
    let sign = if bytes[0] < 0x80 { 0 } else { 0xff };
    Ok([vec![sign; size - bytes.len()], bytes].concat())
}

fn read_duration(input: &Input) -> Result<Vec<u8>> {
    let mut counts = [0_u32; 3];
    for (name, count) in input.entries()? {
        let Some(index) = DURATION_PARTS.iter().position(|&part| part == name) else {
            return Err(count.path.no_such_field("a duration", DURATION_PARTS.into_iter()));
        };
        counts[index] = count.integer()?;
    }
    Ok(counts.map(u32::to_le_bytes).concat())
}

/// A logical type that counts units of time from the epoch or from midnight.
struct Clock {
    face: Face,
    unit: SignedDuration,
}

enum Face {
    Date,
    Time,
    Instant,
    Local,
}

impl Clock {
    fn of(schema: &Schema) -> Option<Clock> {
        let [nano, micro, milli] = [1, 1_000, 1_000_000].map(SignedDuration::from_nanos);
        let (face, unit) = match schema {
            Schema::Date => (Face::Date, SignedDuration::from_hours(24)),
            Schema::TimeMillis => (Face::Time, milli),
            Schema::TimeMicros => (Face::Time, micro),
            Schema::TimestampMillis => (Face::Instant, milli),
            Schema::TimestampMicros => (Face::Instant, micro),
            Schema::TimestampNanos => (Face::Instant, nano),
            Schema::LocalTimestampMillis => (Face::Local, milli),
            Schema::LocalTimestampMicros => (Face::Local, micro),
            Schema::LocalTimestampNanos => (Face::Local, nano),
            _ => return None,
        };
        Some(Clock { face, unit })
    }

    /// Reckons in civil time, because jiff's timestamps end before 9999-12-31, a common way to say "never".
    fn show(&self, count: i64) -> Option<Shown> {
        let elapsed = SignedDuration::try_from_nanos_i128(i128::from(count) * self.unit.as_nanos())?;
        let moment = EPOCH.checked_add(elapsed).ok().filter(|moment| moment.year() >= 0)?;
        Some(Shown::plain(match self.face {
            Face::Date => moment.date().to_string(),
            Face::Time => (moment.date() == EPOCH.date()).then(|| moment.time().to_string())?,
            Face::Instant => format!("{moment}Z"),
            Face::Local => moment.to_string(),
        }))
    }

    fn read(&self, input: &Input) -> Result<i64> {
        let Some(elapsed) = input.json.as_str().and_then(|text| self.elapsed(text)) else {
            return Err(input.expected(match self.face {
                Face::Date => "a date such as \"2026-03-01\"",
                Face::Time => "a time of day such as \"14:30:00\"",
                Face::Instant => "a time with an offset, such as \"2026-03-01T14:30:00Z\"",
                Face::Local => "a time without an offset, such as \"2026-03-01T14:30:00\"",
            }));
        };
        let (elapsed, unit) = (elapsed.as_nanos(), self.unit.as_nanos());
        if elapsed % unit != 0 {
            return Err(input.expected(format!("a time in steps of {:#}", self.unit)));
        }
        i64::try_from(elapsed / unit).map_err(|_| input.expected("a time that fits 64 bits"))
    }

    fn elapsed(&self, text: &str) -> Option<SignedDuration> {
        let since_epoch = |date: Date, time: Time| date.to_datetime(time).duration_since(EPOCH);
        if let Face::Time = self.face {
            // jiff would take a date or an offset too, and drop it.
            let is_bare = text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte));
            return Some(since_epoch(EPOCH.date(), text.parse().ok().filter(|_| is_bare)?));
        }
        let pieces = Pieces::parse(text).ok()?;
        match (&self.face, pieces.time(), pieces.to_numeric_offset()) {
            (Face::Date, None, None) => Some(since_epoch(pieces.date(), Time::midnight())),
            (Face::Local, Some(time), None) => Some(since_epoch(pieces.date(), time)),
            (Face::Instant, Some(time), Some(offset)) => {
                Some(since_epoch(pieces.date(), time) - SignedDuration::from_secs(offset.seconds().into()))
            }
            _ => None,
        }
    }
}
