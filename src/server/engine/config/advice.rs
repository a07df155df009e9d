//! What is valid in a file and yet unlikely to be meant. Each warning is certain: where it
//! cannot be told whether two globs overlap, they are taken to.

use std::ptr;
use std::time::Duration;

use globset::GlobMatcher;

use super::names::PLACEHOLDER;
use super::policy::GROUP;
use super::{Config, ConfigError, Patterns, Policies, Policy, origins};
use crate::protocol::headers::value::is_topic_name;
use crate::protocol::time::whole_units;

/// Each hop is a write of the whole record.
const MANY_HOPS: u64 = 100;

/// The topics that one policy returns records to.
struct ReturnTopics {
    line: usize,
    matcher: GlobMatcher,
}

impl ReturnTopics {
    /// `None` too if they have no fixed word, as with `{origin}.{group}` for `*`: any topic may be named so.
    fn of(policy: &Policy) -> Option<ReturnTopics> {
        let named_origin = if is_topic_name(&policy.origin) { policy.origin.as_str() } else { "" };
        let fixed = policy.return_to.as_ref()?.replace(PLACEHOLDER, named_origin).replace(GROUP, "");
        let glob = origins::glob(&policy.return_topic(&policy.origin, "*")?).ok()?;
        let has_word = fixed.contains(char::is_alphanumeric);
        has_word.then(|| ReturnTopics { line: policy.line, matcher: glob.compile_matcher() })
    }

    fn cover(&self, glob: &str) -> bool {
        covers(self.matcher.glob().glob(), glob, || self.matcher.is_match(glob))
            || is_topic_name(glob) && self.matcher.is_match(glob)
    }
}

impl Config {
    pub fn warnings(&self) -> Vec<ConfigError> {
        let mut warnings = Vec::new();
        let return_topics: Vec<_> = self.policies.listed.iter().filter_map(ReturnTopics::of).collect();
        for (index, policy) in self.policies.listed.iter().enumerate() {
            let found = [
                (self.never_matches(index).map(|why| format!("can never match: {why}")))
                    .or_else(|| self.is_for_return_topics(policy, &return_topics)),
                self.returns_nowhere(policy),
                self.hops_too_often(policy),
            ];
            warnings.extend(found.into_iter().flatten().map(|what| ConfigError {
                line: Some(policy.line),
                message: format!("the policy for {} {what}", policy.origin),
            }));
        }
        let crcs =
            self.kafka.iter().find(|it| it.key == "check.crcs" && !it.value.eq_ignore_ascii_case("true"));
        warnings.extend(crcs.map(|property| {
            ConfigError {
                line: Some(property.line),
                message: "`check.crcs` is always on, so that no damaged record is delivered; remove the line"
                    .to_owned(),
            }
        }));
        warnings.extend(self.unused_mechanism());
        warnings
    }

    /// A file that chooses a protocol without SASL may mean it, as when a variable switches the login off.
    fn unused_mechanism(&self) -> Option<ConfigError> {
        let find = |start| self.kafka.iter().find(|property| property.key.starts_with(start));
        let mechanism = find("sasl.mechanism")?;
        let unused = match (find("security.protocol"), mechanism.value == "AWS_MSK_IAM") {
            (Some(protocol), is_iam) => is_iam && !protocol.value.to_lowercase().starts_with("sasl"),
            (None, is_iam) => !is_iam,
        };
        let message = "`sasl.mechanism` is not used, so the router does not log in; set security.protocol = \"SASL_SSL\"";
        unused.then(|| ConfigError { line: Some(mechanism.line), message: message.to_owned() })
    }

    fn never_matches(&self, index: usize) -> Option<String> {
        let Policies { listed, globs, .. } = &self.policies;
        let (policy, glob) = (&listed[index], &listed[index].origin);
        let is_subscribed = self.subscribed().any(|topic| topic == glob);
        if let Some(Err(why)) =
            (is_topic_name(glob) && !is_subscribed).then(|| self.allows(glob, &Default::default()))
        {
            return Some(format!("it {why}"));
        }
        let matching = globs.matches(glob);
        let covers_origin = |at: usize| match is_topic_name(glob) {
            true => matching.contains(&at),
            false => covers(&listed[at].origin, glob, || matching.contains(&at)),
        };
        if let Some(earlier) = (0..index).find(|&at| covers_origin(at) && selects_all_of(&listed[at], policy))
        {
            return Some(format!("that of line {} comes first", listed[earlier].line));
        }
        let wins = |name: &str| {
            self.policies
                .for_origin(name)
                .find(|it| selects_all_of(it, policy))
                .is_some_and(|it| ptr::eq(it, policy))
        };
        (!is_topic_name(glob) && !self.may_allow_by_glob(glob) && !self.named_origins().into_iter().any(wins))
            .then(|| "nothing in `origins` is left for it".to_owned())
    }

    /// Says so if the policy's origin, or all that `origins` leaves of it, is another policy's return topic.
    fn is_for_return_topics(&self, policy: &Policy, return_topics: &[ReturnTopics]) -> Option<String> {
        if return_topics.is_empty() {
            return None;
        }
        let mut allowed = self.origins.entries();
        allowed.retain(|entry| may_overlap(entry, &policy.origin));
        let ReturnTopics { line, .. } =
            return_topics.iter().filter(|it| it.line != policy.line).find(|it| {
                it.cover(&policy.origin) || !allowed.is_empty() && allowed.iter().all(|entry| it.cover(entry))
            })?;
        Some(format!(
            "does not apply to the retries that the policy of line {line} returns there, \
             which keep that policy; it applies only to records that were first written there"
        ))
    }

    /// Whether a glob in `origins` may allow some topic that matches `glob`.
    fn may_allow_by_glob(&self, glob: &str) -> bool {
        let reserved = glob.starts_with('_') || self.names.is_own(glob);
        !reserved && self.origins.patterns.iter().any(|pattern| may_overlap(pattern, glob))
    }

    fn returns_nowhere(&self, policy: &Policy) -> Option<String> {
        let topics = policy.return_topic(&policy.origin, "*")?;
        let matcher = origins::glob(&topics).ok()?.compile_matcher();
        let by_name = self.origins.named.iter().any(|name| matcher.is_match(name));
        (!by_name && !self.may_allow_by_glob(&topics)).then(|| {
            format!(
                "returns records to {topics}, which `origins` does not allow, so they would be dead letters"
            )
        })
    }

    fn hops_too_often(&self, policy: &Policy) -> Option<String> {
        let waits_in_place = |group| self.subscriptions.get(group).is_some_and(|it| it.ordered);
        if policy.group.as_ref().is_some_and(|groups| groups.written.iter().all(waits_in_place)) {
            return None;
        }
        let hops = |delay: Duration| self.table.path(delay).map(|(_, stays)| stays).sum::<u64>() - 1;
        // Of a long schedule, a sample and the last delay are enough.
        let sample = (0..policy.retries).rev().step_by(policy.retries as usize / 200 + 1);
        let mut delays: Vec<_> = sample.filter_map(|made| policy.delay(made)).collect();
        delays.reverse();
        let worst =
            delays.into_iter().max_by_key(|&delay| hops(delay)).filter(|&delay| hops(delay) > MANY_HOPS)?;
        Some(format!("takes {} hops to wait {}; add a level nearer to that", hops(worst), whole_units(worst)))
    }
}

const SPECIAL: [char; 6] = ['*', '?', '[', ']', '{', '}'];

/// Whether its `group` and its `exception` match whatever those of `narrow` do.
fn selects_all_of(wide: &Policy, narrow: &Policy) -> bool {
    let has_all = |wide: &Option<Patterns>, narrow: &Option<Patterns>| match (wide, narrow) {
        (Some(wide), Some(narrow)) => narrow.written.iter().all(|one| {
            let plain = wide.written.iter().all(|other| covers(other, one, || true));
            wide.written.contains(one) || (plain || !one.contains(SPECIAL)) && wide.matches(one)
        }),
        _ => wide.is_none(),
    };
    has_all(&wide.group, &narrow.group) && has_all(&wide.exception, &narrow.exception)
}

/// Whether `wide` matches whatever `narrow` does. A `*` in the one can stand for the other's wildcards, so
/// it is enough that it `matches_text` of `narrow`.
fn covers(wide: &str, narrow: &str, matches_text: impl Fn() -> bool) -> bool {
    let plain = !wide.contains(['?', '[', '{']) && !narrow.contains(['[', '{']);
    wide == narrow || wide == "*" || plain && matches_text()
}

/// False only if their fixed starts or their fixed ends disagree, or a name is too short for them.
fn may_overlap(one: &str, other: &str) -> bool {
    fn start(glob: &str) -> &str {
        glob.split(SPECIAL).next().unwrap_or_default()
    }
    fn end(glob: &str) -> &str {
        glob.rsplit(SPECIAL).next().unwrap_or_default()
    }
    let fits = |glob: &str, rival: &str| {
        let open = rival.contains(SPECIAL);
        (start(rival).starts_with(start(glob)) || open && start(glob).starts_with(start(rival)))
            && (end(rival).ends_with(end(glob)) || open && end(glob).ends_with(end(rival)))
    };
    fits(one, other) && fits(other, one)
}
