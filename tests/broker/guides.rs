//! The pages of `docs/guides`, followed in one shell as a reader would.
//!
//! An `sh` block runs once, and must succeed. A `console` block is a command that only looks, and then all
//! that it prints, with `…` for any text within a line. That command is repeated until it prints this.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};

use globset::Glob;
use nix::sys::signal::killpg;
use nix::unistd::Pid;

use crate::support::*;

/// The guides' topics and groups, which get a prefix because the broker is shared.
const NAMES: [&str; 3] = ["orders", "billing", "shipping"];

struct Shell {
    bash: Process,
    input: ChildStdin,
    deployment: Deployment,
}

impl Shell {
    fn in_the_repository() -> Shell {
        let deployment = Deployment::without_topics("1s");
        let programs = Path::new(env!("CARGO_BIN_EXE_retry-router")).parent().unwrap();
        let mut command = deployment.program("bash".as_ref());
        command.arg("-e").current_dir(project_file("")).stdin(Stdio::piped()).process_group(0);
        command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        command.env("TMPDIR", deployment.file.parent().unwrap());
        let mut bash = Process::spawn(&mut command);
        Shell { input: bash.stdin(), bash, deployment }
    }

    /// Returns what the commands printed, with the guide's names.
    fn run(&mut self, commands: &str) -> String {
        let Deployment { id, brokers, file, .. } = &self.deployment;
        let own_settings = format!("prefix = \"{id}\"\nhttp.listen = \"127.0.0.1:0\"\ntopics.partitions = 1");
        let commands = NAMES
            .iter()
            .fold(commands.to_owned(), |text, name| text.replace(name, &format!("{id}-{name}")))
            .replace("localhost:9092", brokers)
            .replace("retry_1s", &self.deployment.entry)
            .replace("\nlevels = ", &format!("\n{own_settings}\nlevels = "));
        let [script, output, done] = ["script", "output", "done"].map(|name| file.with_file_name(name));
        std::fs::write(&script, &commands).unwrap();
        writeln!(self.input, "source {script:?} </dev/null >{output:?}; touch {done:?}").unwrap();
        let printed = || std::fs::read_to_string(&output).unwrap();
        wait_until(&commands, || {
            assert!(self.bash.ended().is_none(), "this failed:\n{commands}\n{}", printed());
            std::fs::remove_file(&done).is_ok()
        });
        printed().replace(&format!("{id}-"), "").replace(&format!("{id}_"), "retry_")
    }

    fn await_output(&mut self, command: &str, expected: &str) {
        let mut last = None;
        wait_until(&format!("`{command}` to print:\n{expected}"), || {
            // What it looks for may not be there yet.
            let printed = self.run(&format!("{command} || true"));
            let is_shown = shows(expected, &printed);
            if last.as_ref() != Some(&printed) {
                println!("$ {command}\n{}", last.insert(printed));
            }
            is_shown
        });
    }
}

impl Drop for Shell {
    /// Ends what the guide left running, and shows its logs if it failed.
    fn drop(&mut self) {
        killpg(Pid::from_raw(self.bash.id() as i32), Signal::SIGKILL).ok();
        if std::thread::panicking() {
            let folder = self.deployment.file.parent().unwrap();
            Command::new("sh").args(["-c", "tail -n 20 */*.log"]).current_dir(folder).status().ok();
        }
    }
}

/// The width of a table's columns does not count.
fn shows(expected: &str, printed: &str) -> bool {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_like = |(expected, printed)| {
        let pattern = globset::escape(&squeeze(expected)).replace('…', "*");
        Glob::new(&pattern).unwrap().compile_matcher().is_match(squeeze(printed))
    };
    expected.lines().count() == printed.lines().count() && expected.lines().zip(printed.lines()).all(is_like)
}

fn follow(guide: &str) {
    let mut shell = Shell::in_the_repository();
    let mut looks = 0;
    for block in guide.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => drop(shell.run(commands)),
            ("console", session) => {
                let (command, expected) = session.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
                shell.await_output(command, expected);
                looks += 1;
            }
            (language, _) => panic!("no test runs a block of {language:?}"),
        }
    }
    assert!(looks > 0, "the guide shows no result");
}

fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    page.split("\n## ").find(|section| section.starts_with(heading)).unwrap()
}

fn moving_from(heading: &str) -> &'static str {
    section(include_str!("../../docs/guides/from-spring-or-rocketmq.md"), heading)
}

#[test]
fn a_first_consumer() {
    follow(include_str!("../../docs/guides/first-consumer.md"));
}

#[test]
fn two_groups_on_one_topic() {
    follow(include_str!("../../docs/guides/two-groups.md"));
}

#[test]
fn matrix_a_first_subscription() {
    let (page, ports) = (include_str!("../../docs/subscriptions.md"), Ports::reserve());
    follow(&section(page, "A first subscription").replace("8080", &ports.first.to_string()));
}

#[test]
fn matrix_spring_users_move_from_retry_topics() {
    follow(moving_from("From Spring"));
}

#[test]
fn matrix_rocketmq_users_keep_their_levels() {
    follow(moving_from("From RocketMQ"));
}
