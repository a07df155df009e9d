//! The arguments that `find` and `trace` share.

use std::time::Duration;

use crate::protocol::headers::value;
use crate::server::ops::search::{Header, KeyText, Search};

#[derive(clap::Args)]
#[group(required = true)]
pub struct SearchArgs {
    /// A key or a business_id
    #[arg(value_name = "KEY_OR_BUSINESS_ID", allow_negative_numbers = true)]
    either: Option<String>,
    /// A key
    #[arg(long, allow_negative_numbers = true)]
    key: Option<String>,
    /// A business_id
    #[arg(long, value_name = "ID")]
    business_id: Option<String>,
    /// A timer's id
    #[arg(long, value_name = "ID")]
    timer: Option<String>,
    /// Any header; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE")]
    headers: Vec<Header>,
}

impl From<SearchArgs> for Search {
    fn from(SearchArgs { either, key, business_id, timer, headers }: SearchArgs) -> Search {
        let [either, key] = [either, key].map(|text| text.as_deref().map(KeyText::new));
        Search { either, key, business_id, timer, headers }
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    value::duration(text.as_bytes())
}
