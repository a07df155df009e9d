//! Reads the configuration file.

use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::kafka::Settings;
use crate::kafka::router::{Cluster, check_property, property_names};
use crate::server::engine::config::{Config, ConfigError, Database, MAX_FILE_BYTES, Property, nearest};

/// Where commands keep an archive if the file names none, and its own folder is read-only.
const DATA_DIR: &str = "RETRY_ROUTER_DATA_DIR";

/// The file, and what the command line puts in place of its values.
#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub brokers: Option<String>,
    pub listen: Option<SocketAddr>,
    /// The keys and sections whose variables this command does not need.
    pub unused: Vec<&'static str>,
}

impl ConfigFile {
    pub fn load(&self) -> anyhow::Result<(Config, Settings)> {
        self.parse(&self.read()?)
    }

    pub fn connect(&self) -> anyhow::Result<(Config, Cluster)> {
        let (config, settings) = self.load()?;
        Ok((config, Cluster::connect(&settings)?))
    }

    pub fn read(&self) -> anyhow::Result<String> {
        let path = self.path.display();
        let bytes = read_limited(&self.path, MAX_FILE_BYTES).with_context(|| {
            format!(
                "cannot read {path} (--config names the configuration, and `retry-router init` writes one)"
            )
        })?;
        Ok(utf8(&bytes).with_context(|| path.to_string())?.to_owned())
    }

    pub fn parse(&self, text: &str) -> anyhow::Result<(Config, Settings)> {
        let in_file = || self.path.display().to_string();
        let mut unused = self.unused.clone();
        unused.extend(
            self.brokers.iter().flat_map(|_| ["kafka.bootstrap.servers", "kafka.metadata.broker.list"]),
        );
        unused.extend(self.listen.map(|_| "http.listen"));
        let mut config =
            Config::parse_without(text, &|name| std::env::var(name).ok(), &unused).with_context(in_file)?;
        config.listen = self.listen.unwrap_or(config.listen);
        // So that every command finds the same archive, wherever it is run from.
        let data = std::env::var_os(DATA_DIR).filter(|folder| !folder.is_empty() && !config.archive.named);
        let folder = data.as_ref().map(Path::new).or(self.path.parent());
        if let (Database::File(path), Some(folder)) = (&mut config.archive.database, folder) {
            *path = folder.join(&path);
        }
        let files = config.subscriptions.values_mut().flat_map(|it| it.service.files());
        let files = files.chain(config.schema_registry.iter_mut().flat_map(|it| &mut it.ca_file));
        files.for_each(|file| *file = self.path.with_file_name("").join(&file));
        let mut settings = checked(&config.kafka).with_context(in_file)?;
        self.brokers.iter().for_each(|brokers| settings.set("bootstrap.servers", brokers));
        ensure!(!settings.brokers().trim().is_empty(), "{}: `bootstrap.servers` is empty", in_file());
        Ok((config, settings))
    }
}

/// `limit` is in bytes, and a whole number of MiB.
pub fn read_limited(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "it is larger than {} MiB, which is the limit", limit >> 20);
    Ok(bytes)
}

pub fn utf8(bytes: &[u8]) -> anyhow::Result<&str> {
    std::str::from_utf8(bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        anyhow::anyhow!("line {line}: this is not UTF-8; save the file as UTF-8")
    })
}

/// Has librdkafka check each property, and then all of them together.
fn checked(properties: &[Property]) -> Result<Settings, ConfigError> {
    properties.iter().try_for_each(check)?;
    let settings = Settings::for_router(properties.iter().map(|it| (it.key.as_str(), it.value.as_str())));
    if let Err(message) = settings.check_login() {
        let line = |start| properties.iter().rfind(|it| it.key.starts_with(start)).map(|it| it.line);
        return Err(ConfigError { line: line("sasl.mechanism").or(line("security.protocol")), message });
    }
    if let Some(last) = properties.last()
        && let Err(message) = settings.clone().check_together().map_err(|error| error.to_string())
    {
        let named = properties.iter().rfind(|property| message.contains(&property.key));
        return Err(ConfigError { line: Some(named.unwrap_or(last).line), message });
    }
    Ok(settings)
}

fn check(property: &Property) -> Result<(), ConfigError> {
    let Property { key, value, line } = property;
    let name = key.escape_debug();
    let message = match check_property(key, value) {
        Ok(()) => return Ok(()),
        Err(Some(reason)) if reason.starts_with("No such configuration property") => {
            let known = property_names();
            let meant = nearest(key, known.iter().map(String::as_str)).unwrap_or_default();
            format!(
                "librdkafka has no property `{name}`; the nearest is `{meant}`. The router's own keys go above [kafka]"
            )
        }
        Err(Some(reason)) if reason.contains("OIDC") => {
            format!("`{name}` needs a build with OIDC: cargo install --locked --path . --features oidc")
        }
        Err(Some(reason)) if !value.is_empty() => {
            reason.replace(&format!("\"{value}\""), &format!("{:?}", property.shown()))
        }
        Err(_) => format!("`{name}` has a value that librdkafka does not take"),
    };
    Err(ConfigError { line: Some(*line), message: message.trim().to_owned() })
}
