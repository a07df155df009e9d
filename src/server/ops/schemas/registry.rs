//! Fetches a schema and its references through Confluent's REST API, within limits of time, size and count.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::blocking::{self, RequestBuilder};
use reqwest::{Certificate, StatusCode};
use serde::Deserialize;
use url::Url;

const DEADLINE: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 8 << 20;
const MAX_REFERENCES: usize = 200;
/// Binary keys can look framed, each with another id. So only this many likely ids may fail, and this
/// many unlikely ones. They are counted apart so that junk does not use up the turn of a real schema.
const MAX_FAILURES: u32 = 100;
/// A registry counts its ids up, so an id is likely if it is at most this far above one that it has.
const LIKELY_GAP: u32 = 1000;

/// Where the registry is. Basic auth if `username` is set; a bearer token if `token` is set.
pub struct Registry {
    pub url: String,
    pub username: Option<String>,
    pub password: Option<String>,
    pub token: Option<String>,
    pub ca_file: Option<PathBuf>,
}

/// A schema as it was registered.
pub struct Source {
    /// The registry's word: AVRO, PROTOBUF or JSON.
    pub format: String,
    pub text: String,
    /// The name and text of all that it refers to, directly or not. Each comes after its own references.
    pub references: Vec<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i32,
}

pub struct Client {
    registry: Registry,
    http: Option<blocking::Client>,
    /// Why no request can succeed, once that is known.
    unusable: Option<String>,
    highest_id: u32,
    /// Of unlikely ids, and of likely ones.
    failures: [u32; 2],
}

impl Client {
    pub fn new(registry: Registry) -> Client {
        Client { registry, http: None, unusable: None, highest_id: 0, failures: [0; 2] }
    }

    pub fn may_ask(&mut self, id: u32) -> Result<(), String> {
        if let Some(reason) = &self.unusable {
            return Err(reason.clone());
        }
        if *self.failures_like(id) >= MAX_FAILURES {
            return Err(format!(
                "the schema registry was not asked, because {MAX_FAILURES} other ids failed"
            ));
        }
        Ok(())
    }

    pub fn fetch(&mut self, id: u32) -> Result<Source, String> {
        let source = self.source(id);
        match source {
            Ok(_) => self.highest_id = self.highest_id.max(id),
            Err(_) => *self.failures_like(id) += 1,
        }
        source.map_err(|error| error.to_string())
    }

    fn failures_like(&mut self, id: u32) -> &mut u32 {
        &mut self.failures[usize::from(id <= self.highest_id + LIKELY_GAP)]
    }

    fn source(&mut self, id: u32) -> Result<Source> {
        let answer = self.get(&["schemas", "ids", &id.to_string()], None, &format!("schema {id}"))?;
        let mut references = Vec::new();
        self.follow(answer.references, &mut Vec::new(), &mut references)?;
        Ok(Source { format: answer.schema_type.unwrap_or("AVRO".into()), text: answer.schema, references })
    }

    /// `open` names the references that led here.
    fn follow(
        &mut self,
        references: Option<Vec<Reference>>,
        open: &mut Vec<String>,
        found: &mut Vec<(String, String)>,
    ) -> Result<()> {
        for Reference { name, subject, version } in references.unwrap_or_default() {
            if found.iter().any(|(known, _)| *known == name) {
                continue;
            }
            ensure!(!open.contains(&name), "the schema's references form a cycle through {name:?}");
            ensure!(
                open.len() + found.len() < MAX_REFERENCES,
                "the schema has more than {MAX_REFERENCES} references"
            );
            // A dead letter can outlive the soft deletion of its schemas.
            let answer = self.get(
                &["subjects", &subject, "versions", &version.to_string()],
                Some("deleted=true"),
                &format!("version {version} of subject {subject:?}"),
            )?;
            open.push(name.clone());
            self.follow(answer.references, open, found)?;
            open.pop();
            found.push((name, answer.schema));
        }
        Ok(())
    }

    /// Errors repeat neither the URL nor the answer, since either could hold a credential.
    fn get(&mut self, path: &[&str], query: Option<&str>, what: &str) -> Result<Answer> {
        let (status, body) =
            self.exchange(path, query).inspect_err(|it| self.unusable = Some(it.to_string()))?;
        ensure!(
            body.len() as u64 <= MAX_ANSWER_BYTES,
            "the schema registry's answer for {what} is over {} MiB",
            MAX_ANSWER_BYTES >> 20
        );
        match status {
            StatusCode::OK => serde_json::from_slice(&body)
                .map_err(|_| anyhow!("the answer for {what} is not a schema; check the registry's url")),
            StatusCode::NOT_FOUND if is_about_a_schema(&body) => bail!("the schema registry has no {what}"),
            StatusCode::NOT_FOUND => bail!("the schema registry answered {status} for {what}; check its url"),
            _ => bail!("the schema registry answered {status} for {what}"),
        }
    }

    /// Fails only for reasons that would hold for any other schema too.
    fn exchange(&mut self, path: &[&str], query: Option<&str>) -> Result<(StatusCode, Vec<u8>)> {
        let response =
            self.request(path, query)?.send().map_err(|it| unreachable(it.without_url().into()))?;
        let status = response.status();
        match status.as_u16() {
            401 => bail!("the schema registry answered {status}; check its credentials"),
            502..=504 => bail!("the schema registry is unavailable: it answered {status}"),
            _ => {}
        }
        let mut body = Vec::new();
        response.take(MAX_ANSWER_BYTES + 1).read_to_end(&mut body).map_err(|it| unreachable(it.into()))?;
        Ok((status, body))
    }

    fn request(&mut self, path: &[&str], query: Option<&str>) -> Result<RequestBuilder> {
        let Registry { url, username, password, token, ca_file } = &self.registry;
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.context("the schema registry's url must start with http:// or https://")?;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url.set_query(query);
        let http = match &self.http {
            Some(http) => http,
            None => self.http.insert(http_client(ca_file.as_ref())?),
        };
        // Set on the request, the deadline covers the whole body and not each read of it.
        let request = http.get(url).timeout(DEADLINE);
        Ok(match (username, token) {
            (Some(username), _) => request.basic_auth(username, password.as_ref()),
            (None, Some(token)) => request.bearer_auth(token),
            (None, None) => request,
        })
    }
}

fn http_client(ca_file: Option<&PathBuf>) -> Result<blocking::Client> {
    let mut builder = blocking::Client::builder();
    if let Some(path) = ca_file {
        let name = format!("the schema registry's ca_file {}", path.display());
        let pem = std::fs::read(path).map_err(|error| anyhow!("{name} cannot be read: {error}"))?;
        let certificates = Certificate::from_pem_bundle(&pem).unwrap_or_default();
        ensure!(!certificates.is_empty(), "{name} holds no PEM certificate");
        builder = builder.tls_certs_merge(certificates);
    }
    builder.build().map_err(|error| unreachable(error.into()))
}

fn unreachable(error: anyhow::Error) -> anyhow::Error {
    anyhow!("the schema registry cannot be reached: {}", error.root_cause())
}

/// Tells an unknown subject, version or id from a path at which there is no registry.
fn is_about_a_schema(body: &[u8]) -> bool {
    let body: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    matches!(body["error_code"].as_u64(), Some(40401..=40403))
}
