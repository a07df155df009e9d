//! Which topics records may return to.

use std::collections::BTreeSet;

use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::protocol::headers::value::is_topic_name;

#[derive(Clone, Debug)]
pub struct Origins {
    pub named: BTreeSet<String>,
    pub patterns: Vec<String>,
    globs: GlobSet,
}

/// Why a topic is not an origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Forbidden {
    #[error("is named like one of the router's own topics, and those are never origins")]
    Own,
    #[error("matches nothing in `origins`")]
    Unlisted,
    #[error("starts with an underscore, so it is an origin only if `origins` lists it by name")]
    Internal,
    #[error("is compacted, so it is an origin only if `origins` lists it by name")]
    Compacted,
    #[error("belongs to a router with another prefix, so it is an origin only if `origins` lists it by name")]
    OtherRouters,
}

/// All the globs of a file's `key` as one matcher.
pub(super) fn compile(globs: &GlobSetBuilder, key: &str) -> Result<GlobSet, String> {
    globs.build().map_err(|_| {
        format!("the globs of {key} take more than 10 MiB once compiled, which is the limit; use fewer, or fewer wildcards in each")
    })
}

/// A topic's name, or a glob for several.
pub(super) fn glob(entry: &str) -> Result<Glob, String> {
    let is_glob = entry.contains(['*', '?', '[', '{'])
        && is_topic_name(&entry.replace(['*', '?', '[', ']', '!', '{', '}', ','], "x"));
    if !is_glob && !is_topic_name(entry) {
        let advice = "write one to a string, like \"orders\" or \"payments.*\"";
        return Err(format!("{entry:?} is neither a topic name nor a glob; {advice}"));
    }
    Glob::new(entry).map_err(|error| error.to_string())
}

impl Origins {
    /// The error gives the index of the entry at fault.
    pub fn new<'a>(entries: impl Iterator<Item = &'a str>) -> Result<Origins, (usize, String)> {
        let mut named = BTreeSet::new();
        let mut patterns = Vec::new();
        let mut globs = GlobSetBuilder::new();
        for (index, entry) in entries.enumerate() {
            if is_topic_name(entry) {
                named.insert(entry.to_owned());
                continue;
            }
            globs.add(glob(entry).map_err(|why| (index, why))?);
            patterns.push(entry.to_owned());
        }
        let globs = compile(&globs, "`origins`").map_err(|why| (0, why))?;
        Ok(Origins { named, patterns, globs })
    }

    pub fn allows(&self, topic: &str, compacted: bool) -> Result<(), Forbidden> {
        if self.named.contains(topic) {
            Ok(())
        } else if !self.globs.is_match(topic) {
            Err(Forbidden::Unlisted)
        } else if topic.starts_with('_') {
            Err(Forbidden::Internal)
        } else if compacted {
            Err(Forbidden::Compacted)
        } else {
            Ok(())
        }
    }

    /// Names, then globs.
    pub fn entries(&self) -> Vec<&str> {
        self.named.iter().chain(&self.patterns).map(String::as_str).collect()
    }
}
