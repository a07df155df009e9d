//! A Redis server of one's own, which keeps nothing across a restart.

use std::process::Command;

use tempfile::TempDir;

use super::Process;

pub struct Redis {
    process: Option<Process>,
    folder: TempDir,
}

impl Redis {
    pub fn start() -> Redis {
        let mut redis = Redis { process: None, folder: TempDir::new().unwrap() };
        redis.restart();
        redis
    }

    pub fn url(&self) -> String {
        format!("redis+unix://{}/socket", self.folder.path().display())
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        let mut command = Command::new("redis-server");
        command.args(["--port", "0", "--unixsocket", "socket", "--save", ""]).current_dir(&self.folder);
        self.process.insert(Process::spawn(&mut command)).await_log("eady to accept connections");
    }
}
