//! A record's headers as Kafka encodes them: a count, then each name and value behind its length.

use std::io::Read;

use crate::protocol::record::Header;

/// They end where the block is damaged, which a broker does not accept.
pub fn headers(mut block: &[u8]) -> impl Iterator<Item = Header<'_>> + Clone {
    let count = varint(&mut block).unwrap_or(0);
    (0..count).map_while(move |_| Some((field(&mut block)??, field(&mut block)?)))
}

fn field<'a>(block: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint(block)?) {
        Ok(length) => block.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

/// LEB128 of at most five bytes, whose lowest bit is the sign.
fn varint(block: &mut &[u8]) -> Option<i64> {
    let bits = leb128::read::unsigned(&mut block.take(5)).ok()? as i64;
    Some((bits >> 1) ^ -(bits & 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_gives_the_headers_that_are_whole() {
        let block = [b"\x06\x02a\x01\x00\x00\x02b\x80\x01", &[7; 64][..]].concat();
        let whole: [Header; 3] = [(b"a", None), (b"", Some(b"")), (b"b", Some(&[7; 64]))];
        for end in 0..=block.len() {
            let count = [4, 6, block.len()].iter().filter(|&&needed| needed <= end).count();
            assert_eq!(headers(&block[..end]).collect::<Vec<_>>(), whole[..count]);
        }
        assert_eq!(headers(&[0xff; 20]).count(), 0);
    }
}
