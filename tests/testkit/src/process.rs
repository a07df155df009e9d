//! Child processes, which end with the test that started them.

use std::io::{BufRead, BufReader, PipeReader, Read, Seek, SeekFrom};
use std::process::{Child, ChildStdin, Command, ExitStatus};

pub use nix::sys::signal::Signal;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{wait_for, wait_until};

pub struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Process {
        let output = NamedTempFile::new().unwrap();
        let to_file = || output.as_file().try_clone().unwrap();
        Process::start(command.stdout(to_file()).stderr(to_file()), output)
    }

    /// Its output goes to a pipe, of which only the lines up to the HTTP port's are read.
    pub fn spawn_unread(command: &mut Command) -> (Process, PipeReader) {
        let ((reader, writer), output) = (std::io::pipe().unwrap(), NamedTempFile::new().unwrap());
        let process = Process::start(command.stdout(writer.try_clone().unwrap()).stderr(writer), output);
        let mut lines = BufReader::new(&reader).lines().map(Result::unwrap);
        let line = lines.find(|line| line.contains("serving /metrics")).unwrap();
        std::fs::write(process.output.path(), line).unwrap();
        (process, reader)
    }

    fn start(command: &mut Command, output: NamedTempFile) -> Process {
        Process {
            child: command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")),
            output,
        }
    }

    /// How many threads it has, and how many descriptors.
    pub fn resources(&self) -> [usize; 2] {
        ["task", "fd"].map(|kind| std::fs::read_dir(format!("/proc/{}/{kind}", self.id())).unwrap().count())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path()).unwrap()).into_owned()
    }

    /// The whole lines of its output after the first `read` bytes, which it moves past them.
    pub fn new_lines(&self, read: &mut u64) -> String {
        let (mut file, mut bytes) = (self.output.reopen().unwrap(), Vec::new());
        file.seek(SeekFrom::Start(*read)).and_then(|_| file.read_to_end(&mut bytes)).unwrap();
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1));
        *read += bytes.len() as u64;
        String::from_utf8_lossy(&bytes).into_owned()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Dropping it ends the process's input.
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        wait_for("the process to end", || self.ended())
    }

    /// SIGTERM, and a clean exit.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::SIGTERM);
        assert!(self.exit().success());
    }

    /// Of a router's HTTP port.
    pub fn address(&self) -> String {
        wait_for("the HTTP port", || {
            let log = self.log();
            let port = log.lines().find(|line| line.contains("serving /metrics"))?.split_once("address")?.1;
            let port = port.split_once('.')?.1.split_once(':')?.1;
            Some(format!("127.0.0.1:{}", port.split(|c: char| !c.is_ascii_digit()).next()?))
        })
    }

    /// A router's answer on its HTTP port.
    pub fn get(&self, path: &str) -> (u16, String) {
        let request = ureq::get(format!("http://{}{path}", self.address()))
            .config()
            .http_status_as_error(false)
            .proxy(None)
            .build();
        let mut response = request.call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    /// Waits until a router is not ready, for a reason that has this text.
    #[track_caller]
    pub fn await_problem(&self, text: &str) {
        wait_until(&format!("{text:?} in /readyz"), || self.get("/readyz").1.contains(text));
    }

    #[track_caller]
    pub fn ready(self) -> Process {
        wait_until("the router to be ready", || self.get("/readyz").0 == 200);
        self
    }

    /// The sum of a router's series that have this name and contain all of `labels`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let scrape = self.get("/metrics").1;
        let series = scrape.lines().filter(|line| {
            line.strip_prefix("retry_router_").and_then(|rest| rest.split(['{', ' ']).next()) == Some(name)
                && labels.iter().all(|label| line.contains(label))
        });
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    #[track_caller]
    pub fn await_metric(&self, name: &str, labels: &[&str], wanted: impl Fn(f64) -> bool) {
        wait_until(&format!("the metric {name} {labels:?}"), || wanted(self.metric(name, labels)));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "--- the output of process {} ends:\n{}",
                self.child.id(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
