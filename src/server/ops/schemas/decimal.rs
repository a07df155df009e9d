//! Decimals as Avro and Confluent's Protobuf type hold them: an integer in two's complement, and a scale.

use anyhow::Result;
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use super::json::Input;

/// Of a decimal's bytes, and of its scale. Printing one takes time by the square of its size.
const MAX_SIZE: usize = 1000;

pub fn show(unscaled: &[u8], scale: i64) -> Option<String> {
    if unscaled.len() > MAX_SIZE || scale.unsigned_abs() > MAX_SIZE as u64 {
        return None;
    }
    let unscaled = BigInt::from_signed_bytes_be(unscaled);
    // Written out in full, a negative scale would be read back as 0.
    Some(match scale {
        ..0 => format!("{unscaled}e{}", -scale),
        _ => BigDecimal::new(unscaled, scale).to_plain_string(),
    })
}

/// Takes only a string, because a JSON number has been through a double by now.
pub fn read(input: &Input) -> Result<BigDecimal> {
    let decimal = input.json.as_str().and_then(|text| text.parse::<BigDecimal>().ok());
    decimal
        .filter(|decimal| decimal.fractional_digit_count().unsigned_abs() <= MAX_SIZE as u64)
        .ok_or_else(|| input.expected("a decimal in quotes, such as \"12.50\""))
}

pub fn unscaled(decimal: &BigDecimal) -> Vec<u8> {
    decimal.as_bigint_and_scale().0.to_signed_bytes_be()
}
