//! What `dlq redrive`, `discard` and `erase` share: their arguments, the preview, and the question.

use anyhow::bail;
use serde_json::json;
use tracing::warn;

use super::progress;
use super::select::{FilterArgs, OpenArchive};
use super::view;
use crate::protocol::audit_note::AuditNote;
use crate::server::cli::output::{self, Outcome, Report};
use crate::server::ops::dead_letters::{Action, Filter, Progress, State, States, Stats};
use crate::server::ops::load::ConfigFile;

#[derive(clap::Args)]
pub struct Args {
    /// Dead letters [default: all that the filters match]
    #[arg(value_name = "ID", value_delimiter = ',')]
    pub ids: Vec<i64>,
    /// Who is doing this, for the record
    #[arg(long, value_name = "NAME", default_value_t = whoami::username().unwrap_or_default())]
    pub by: String,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    why: String,
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub report: Report,
    #[command(flatten)]
    filter: FilterArgs,
}

/// What an action would do.
pub struct Preview {
    pub filter: Filter,
    pub stats: Stats,
    pub warnings: Vec<String>,
}

impl Preview {
    pub fn json(&self, applied: bool) -> serde_json::Value {
        json!({ "matched": self.stats, "up_to": self.filter.up_to, "applied": applied, "warnings": self.warnings })
    }
}

impl Args {
    pub fn checked(&self, action: Action) -> anyhow::Result<(Filter, AuditNote)> {
        let filter = Filter { ids: self.ids.clone(), ..self.filter.clone().select() };
        let note = AuditNote::typed(&self.by, &self.why);
        note.check()?;
        match action {
            Action::Erase => Ok((filter.for_erasing()?, note)),
            _ => filter.state_for(action).map(|_| (filter, note)),
        }
    }

    pub fn open(&self, file: &ConfigFile) -> anyhow::Result<OpenArchive> {
        if self.dry_run { OpenArchive::sparing(file) } else { OpenArchive::new(file) }
    }

    /// Previews the letters, and has `act` go on from there. That returns false if something is left to do.
    pub fn with_preview(
        &self,
        mut open: OpenArchive,
        filter: Filter,
        act: impl FnOnce(&mut OpenArchive, &mut Preview) -> anyhow::Result<bool>,
    ) -> anyhow::Result<Outcome> {
        let mut preview = self.preview(&mut open, filter)?;
        let is_complete = act(&mut open, &mut preview);
        // If this fails, it is cleared later.
        open.archive.abandon(&preview.filter).ok();
        Ok(if is_complete? { open.outcome() } else { Outcome::Findings })
    }

    fn preview(&self, open: &mut OpenArchive, mut filter: Filter) -> anyhow::Result<Preview> {
        for &id in &self.ids {
            if open.archive.stats(&Filter { ids: vec![id], ..filter.clone() })?.total == 0 {
                let (state, wanted) =
                    (open.archive.letter(id)?.state(), filter.state.unwrap_or(States::Open));
                let name = state.as_str();
                match state {
                    State::Erased if wanted == States::NotErased => {}
                    State::Erased => bail!("dead letter {id} is erased; `dlq show {id}` says by whom"),
                    _ if wanted.one().is_none_or(|wanted| wanted == state) => {
                        bail!("dead letter {id} is {name}, but the filters do not match it")
                    }
                    State::Redriven => {
                        bail!("dead letter {id} is redriven already; `dlq show {id}` says by whom")
                    }
                    _ => bail!("dead letter {id} is {name}; to take it all the same, add --state {name}"),
                }
            }
        }
        open.archive.close(&mut filter)?;
        let stats =
            if self.dry_run { open.archive.stats(&filter)? } else { open.archive.preview(&mut filter)? };
        if stats.total > 0 && !self.report.json {
            view::print_stats(&stats)?;
        }
        Ok(Preview { filter, stats, warnings: Vec::new() })
    }

    /// Returns false if there is nothing to do, or this is a dry run.
    pub fn confirm(&self, plan: &str, preview: &Preview) -> anyhow::Result<bool> {
        if preview.stats.total == 0 {
            return Ok(false);
        }
        self.report.line("")?;
        for warning in &preview.warnings {
            match self.report.json {
                true => warn!("{}", output::printable(warning)),
                false => output::text(&format!("warning: {warning}"))?,
            }
        }
        self.report.line(format!("{plan}."))?;
        if !self.dry_run {
            output::confirm(
                &if self.report.json { format!("{plan}?") } else { "Go ahead?".to_owned() },
                self.yes,
            )?;
        }
        Ok(!self.dry_run)
    }

    pub fn end_unapplied(&self, preview: &Preview) -> anyhow::Result<bool> {
        let report = progress::merged(&Progress::default(), preview.json(false));
        self.report.end(&report, preview.stats.total > 0, self.dry_run)?;
        Ok(true)
    }
}
