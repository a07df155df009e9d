//! What failures of one kind have in common: the start of their reason, without its particulars.

const MAX_LENGTH: usize = 120;

/// The exception's class, or else the words before the first colon, with `#` for each that could be
/// a number, an id or an address.
pub fn exception(reason: &str) -> Option<String> {
    let head = reason.trim().split(['\n', '\r', '(', '{', '"']).next()?.split(": ").next()?;
    let words = head.split_whitespace().map(|word| word.trim_end_matches([':', ',', '.', ';']));
    let mut words: Vec<&str> =
        words.map(|word| if is_plain(word) || is_class(word) { word } else { "#" }).collect();
    words.dedup_by(|a, b| (*a, *b) == ("#", "#"));
    let mut text = words.join(" ");
    text.truncate(text.floor_char_boundary(MAX_LENGTH));
    Some(text.trim_end().to_owned()).filter(|text| !text.is_empty())
}

fn is_plain(word: &str) -> bool {
    word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphabetic() || "._$:'-".contains(c))
}

fn is_class(word: &str) -> bool {
    ["Exception", "Error"].iter().any(|ending| word.ends_with(ending))
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "._$:".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_of_one_kind_share_their_exception() {
        for (reason, expected) in [
            ("java.net.SocketTimeoutException: after 3012 ms", Some("java.net.SocketTimeoutException")),
            ("s3.model.S3Exception", Some("s3.model.S3Exception")),
            ("ValueError('order 17')", Some("ValueError")),
            ("Net::ReadTimeout\nat line 3", Some("Net::ReadTimeout")),
            ("dial tcp 10.0.0.7:443: i/o timeout", Some("dial tcp #")),
            ("order 17 9f3c for a@example.org not found.", Some("order # for # not found")),
            ("\x1b[31m", Some("#")),
            ("  ", None),
        ] {
            assert_eq!(exception(reason).as_deref(), expected);
        }
        assert_eq!(exception(&"ü".repeat(500)).unwrap().len(), MAX_LENGTH);
    }
}
